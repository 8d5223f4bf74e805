# What conda-forge does not supply for aarch64.
# shellcheck shell=bash

# debian_source PATH SHA256 FOLDER: unpacks a source package's upstream archive.
debian_source() {
  mkdir -p "$3"
  curl -fsSL --retry 3 -o "$3.archive" "${SAMESEED_DEBIAN_MIRROR:-http://deb.debian.org/debian}/pool/main/$1" &&
    sha256sum --quiet -c <<<"$2 $3.archive" && tar -xf "$3.archive" -C "$3" --strip-components 1
}

# install_with_cmake SOURCE [-DOPTION]...
install_with_cmake() {
  cmake -S "$1" -B "$1/out" -G Ninja -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_BUILD_TYPE=Release "-DCMAKE_INSTALL_PREFIX=$LIBRARIES" -DCMAKE_INSTALL_LIBDIR=lib "${@:2}" &&
    cmake --build "$1/out" --target install
}

build_aarch64_sources() {
  cd "$1" || return
  export CC=${CXX%g++}gcc
  debian_source o/onetbb/onetbb_2022.1.0.orig.tar.xz \
    c220a5e4fe452f3a24f562212377dc796d90e8d4e9bfb3392524f18c8f48cd7f tbb &&
    debian_source libi/libisal/libisal_2.31.1.orig.tar.gz \
      e1d5573a4019738243b568ab1e1422e6ab7557c5cae33cc8686944d327ad6bb4 isa-l &&
    debian_source g/googletest/googletest_1.16.0.orig.tar.gz \
      2f54382b5d13d6cd0be2afc524f1e510d37f8ba78c2d439c5bea64ef37e30d01 gtest &&
    install_with_cmake tbb -DTBB_TEST=OFF -DTBB_STRICT=OFF -DTBBMALLOC_BUILD=OFF -DTBB_ENABLE_IPO=OFF \
      -DTBB_DISABLE_HWLOC_AUTOMATIC_SEARCH=ON &&
    install_with_cmake gtest -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DCMAKE_POSITION_INDEPENDENT_CODE=ON &&
    make -C isa-l -f Makefile.unx -j "$(nproc)" lib arch=aarch64 host_cpu=aarch64 units=crc \
      "CC=$CC -fPIC" "AR=${CXX%g++}ar" &&
    install -D isa-l/bin/isa-l.a "$LIBRARIES/lib/libisal.a" &&
    install -D -t "$LIBRARIES/include/isa-l" isa-l/include/crc64.h &&
    install -D -m 644 -t "$LIBRARIES/licences/isa-l" isa-l/LICENSE &&
    install -D -m 644 -t "$LIBRARIES/licences/tbb" tbb/LICENSE.txt &&
    printf 'Name: libisal\nDescription: CRCs\nVersion: 2.31.1\nLibs: -L%s/lib -lisal\nCflags: -I%s/include\n' \
      "$LIBRARIES" "$LIBRARIES" >"$LIBRARIES/lib/pkgconfig/libisal.pc"
}

make_aarch64_libraries() {
  conda_environment libraries-aarch64
  (
    flock 9
    [[ ! -f $LIBRARIES/lib/pkgconfig/libisal.pc ]] || exit 0
    say "Building oneTBB, ISA-L and GoogleTest for aarch64"
    # CMake would otherwise prefer the protoc here, which this machine may be unable to run.
    rm -rf "${LIBRARIES:?}/bin"
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    build_aarch64_sources "$scratch" >"$scratch/log" 2>&1 || die "$(tail -n 40 "$scratch/log")"
  ) 9>"$LIBRARIES/.lock" || exit
}

# The nvcc of x86-64 looks here when its host compiler is for aarch64. The headers are the same.
add_aarch64_cuda_runtime() {
  local target=$TOOLS/cuda/targets/sbsa-linux
  [[ ! -e $target/lib ]] || return 0
  unpack_wheel nvidia-cuda-runtime-cu12==12.9.79 "$target/wheel" --platform manylinux2014_aarch64
  ln -sf ../x86_64-linux/{include,nvvm,bin} "$target"
  ln -s wheel/nvidia/cuda_runtime/lib "$target"
}
