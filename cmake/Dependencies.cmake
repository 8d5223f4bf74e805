# The libraries that the product links. The installed package reads this file too.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)
find_package(TBB REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(SAMESEED_CORE_LIBS REQUIRED IMPORTED_TARGET libhwy libisal yaml-0.1)

if(SAMESEED_PROGRAMS)
  # Debian's CMake package for gRPC insists on the code generators of every language.
  pkg_check_modules(SAMESEED_GRPC REQUIRED IMPORTED_TARGET grpc++ protobuf)
endif()
