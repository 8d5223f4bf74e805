# cmake --install, and the .deb: both programs, the C++ library and the systemd unit. client/c adds
# the C interface.

include(CMakePackageConfigHelpers)

install(TARGETS sameseed sameseed-server)

set(libraries spec backend engine io library net policy request_writer proto client)
foreach(library IN LISTS libraries)
  set_target_properties(sameseed_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS sameseed_${library} EXPORT sameseed)
endforeach()
install(DIRECTORY core DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/sameseed"
        FILES_MATCHING PATTERN "*.h" PATTERN "*.inc" PATTERN "*-inl.h" EXCLUDE
        PATTERN check EXCLUDE PATTERN library EXCLUDE PATTERN write EXCLUDE
        PATTERN document EXCLUDE)
install(FILES client/cpp/client.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/sameseed/client/cpp")

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/sameseed")
install(EXPORT sameseed NAMESPACE sameseed:: FILE Targets.cmake DESTINATION "${package_folder}")
configure_file(cmake/sameseedConfig.cmake.in sameseedConfig.cmake @ONLY)
write_basic_package_version_file(sameseedConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/Dependencies.cmake "${PROJECT_BINARY_DIR}/sameseedConfig.cmake"
              "${PROJECT_BINARY_DIR}/sameseedConfigVersion.cmake" DESTINATION "${package_folder}")

install(FILES proto/sameseed/v1/sameseed.proto
        DESTINATION "${CMAKE_INSTALL_DATADIR}/sameseed/proto/sameseed/v1")
install(DIRECTORY examples DESTINATION "${CMAKE_INSTALL_DATADIR}/sameseed" FILES_MATCHING PATTERN "*.yaml")
install(FILES deploy/systemd/sameseed.service DESTINATION lib/systemd/system)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DOCDIR}" RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The sameseed maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What a program that links the library needs.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libabsl-dev, libgrpc++-dev, libhwy-dev, libisal-dev, \
libprotobuf-dev, libssl-dev, libtbb-dev, libyaml-dev, pkg-config")
include(CPack)
