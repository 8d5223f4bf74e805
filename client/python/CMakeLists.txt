# The extension, and what else goes in the wheel. pip drives this, through scikit-build-core.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_program(PROTOC protoc REQUIRED)

nanobind_add_module(_core NB_STATIC STABLE_ABI NB_DOMAIN sameseed
  audit.cc calls.cc engine.cc index_maps.cc library.cc module.cc plans.cc remote.cc table.cc)
target_link_libraries(_core PRIVATE sameseed_library sameseed_policy sameseed_request_writer)
# Nothing but the entry point is exported, so no framework's copy of a library can be confused
# with ours, whichever is imported first.
if(APPLE)
  target_link_options(_core PRIVATE LINKER:-exported_symbol,_PyInit__core)
else()
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
endif()

# Loaded into a private descriptor pool, which works with any version of the protobuf package.
add_custom_command(
  OUTPUT sameseed.binpb
  COMMAND "${PROTOC}" -I "${PROJECT_SOURCE_DIR}/proto" -o sameseed.binpb sameseed/v1/sameseed.proto
  DEPENDS "${PROJECT_SOURCE_DIR}/proto/sameseed/v1/sameseed.proto")
add_custom_target(descriptor ALL DEPENDS sameseed.binpb)

if(SKBUILD)
  install(TARGETS _core DESTINATION sameseed)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/sameseed.binpb" DESTINATION sameseed)
  if(SAMESEED_PROGRAMS)
    install(TARGETS sameseed sameseed-server DESTINATION "${SKBUILD_SCRIPTS_DIR}")
  endif()
  return()
endif()

# Without pip, the package is put together in the build folder's python/, from links to the source.
set(package "${PROJECT_BINARY_DIR}/python/sameseed")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
file(MAKE_DIRECTORY "${package}")
file(GLOB sources CONFIGURE_DEPENDS sameseed/[a-z_]*[^_])
foreach(source IN LISTS sources ITEMS "${CMAKE_CURRENT_BINARY_DIR}/sameseed.binpb")
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()
