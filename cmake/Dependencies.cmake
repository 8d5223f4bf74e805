# The libraries that the product links. The installed package reads this file too.
# SAMESEED_NEED is REQUIRED or QUIET.

find_package(Threads ${SAMESEED_NEED})
find_package(PkgConfig ${SAMESEED_NEED})
find_package(absl ${SAMESEED_NEED})
find_package(TBB ${SAMESEED_NEED})
find_package(OpenSSL ${SAMESEED_NEED})
pkg_check_modules(SAMESEED_CORE_LIBS ${SAMESEED_NEED} IMPORTED_TARGET libhwy libisal yaml-0.1)

if(SAMESEED_PROGRAMS)
  # Debian's CMake package for gRPC insists on the code generators of every language.
  pkg_check_modules(SAMESEED_GRPC ${SAMESEED_NEED} IMPORTED_TARGET grpc++ protobuf)
endif()
