# The GPU plug-ins, and the run paths by which the programs and the libraries find them.

set(plugin_folder "${PROJECT_BINARY_DIR}/lib/sameseed")
list(APPEND CMAKE_BUILD_RPATH "${plugin_folder}")
if(SKBUILD)
  # pip may put the programs at any distance from the package, so each has a copy within reach.
  set(plugin_destinations sameseed.libs "${SKBUILD_DATA_DIR}/lib/sameseed")
  set(notice_destination "${SKBUILD_METADATA_DIR}/licenses")
  list(APPEND CMAKE_INSTALL_RPATH "$ORIGIN/../sameseed.libs" "$ORIGIN/../lib/sameseed")
else()
  set(plugin_destinations "${CMAKE_INSTALL_LIBDIR}/sameseed")
  set(notice_destination "${CMAKE_INSTALL_DOCDIR}")
  file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  list(APPEND CMAKE_INSTALL_RPATH "$ORIGIN/${libraries}/sameseed")
endif()

add_custom_target(plugins)

# Makes the target sameseed_API of device.cu's object. core/backend/gpu/runtimes.cc knows its name.
function(sameseed_plugin api object)
  add_library(sameseed_${api} SHARED ${object})
  set_target_properties(sameseed_${api} PROPERTIES
    OUTPUT_NAME sameseed-${api}-${PROJECT_VERSION}
    LIBRARY_OUTPUT_DIRECTORY "${plugin_folder}"
    LINKER_LANGUAGE CXX)
  # Our copy of a runtime must not be confused with a framework's.
  target_link_options(sameseed_${api} PRIVATE LINKER:--exclude-libs,ALL)
  target_link_libraries(sameseed_${api} PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(plugins sameseed_${api})
  foreach(destination IN LISTS plugin_destinations)
    install(TARGETS sameseed_${api} LIBRARY DESTINATION "${destination}")
  endforeach()
endfunction()

if(SAMESEED_CUDA)
  include(cmake/Cuda.cmake)
endif()
if(SAMESEED_HIP)
  include(cmake/Hip.cmake)
endif()
