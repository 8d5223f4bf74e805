# libsameseed.so, which exports the C interface and nothing else.

add_library(sameseed_c SHARED sameseed.cc)
set_target_properties(sameseed_c PROPERTIES
  OUTPUT_NAME sameseed
  EXPORT_NAME sameseed
  VERSION ${PROJECT_VERSION}
  SOVERSION 1
  INSTALL_RPATH "$ORIGIN/sameseed"
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_include_directories(sameseed_c INTERFACE "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(sameseed_c PRIVATE sameseed_library)
if(APPLE)
  target_link_options(sameseed_c PRIVATE "LINKER:-exported_symbol,_sameseed_*")
else()
  # It is never unloaded, since worker threads may outlive the last engine.
  target_link_options(sameseed_c PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-z,nodelete)
endif()

file(RELATIVE_PATH prefix_from_pkgconfig "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
configure_file(sameseed.pc.in sameseed.pc @ONLY)

install(TARGETS sameseed_c EXPORT sameseed_c)
install(EXPORT sameseed_c NAMESPACE sameseed:: FILE CTargets.cmake
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/sameseed")
install(FILES sameseed.h sameseed.hpp DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/sameseed")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/sameseed.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
