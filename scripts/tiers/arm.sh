# The known answers on aarch64, with NEON, under qemu.
# shellcheck shell=bash

# Unpacks the arm64 libraries into a folder, with an apt state of its own, so that the system's
# packages and architectures stay as they are.
fetch_arm_libraries() {
  local state=$1/apt archive
  mkdir -p "$state/lists/partial" "$state/archives/partial"
  touch "$state/status"
  local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)" -o "Dir::State=$state" -o "Dir::State::status=$state/status"
    -o "Dir::Cache=$state")
  apt-get "${options[@]}" update || return
  apt-get "${options[@]}" install -y --download-only --no-install-recommends \
    libabsl-dev libtbb-dev libhwy-dev libisal-dev libssl-dev libyaml-dev nlohmann-json3-dev || return
  for archive in "$state"/archives/{libabsl,libtbb,libhwy,libisal,libssl,libyaml,nlohmann}*.deb; do
    dpkg-deb -x "$archive" "$1"
  done
  rm -r "$state"
}

sysroot=$ROOT/build/arm/sysroot
libraries=$sysroot/usr/lib/aarch64-linux-gnu
if [[ $(uname -m) != x86_64 ]] || ! grep -qx ID=debian /etc/os-release; then
  echo "skipped: cross-compiling is set up for Debian on x86-64"
  return
fi
need build arm
[[ -d $libraries ]] || fetch_arm_libraries "$sysroot" || die "could not fetch the arm64 libraries"
PKG_CONFIG_LIBDIR=$libraries/pkgconfig PKG_CONFIG_SYSROOT_DIR=$sysroot \
  build build/arm -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ "-DCMAKE_FIND_ROOT_PATH=$sysroot" \
  "-DCMAKE_CXX_FLAGS=-isystem $sysroot/usr/include/aarch64-linux-gnu" \
  "-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath-link,$libraries" -DSAMESEED_PROGRAMS=OFF known_answers_check
answers=$(qemu-aarch64 -L /usr/aarch64-linux-gnu -E "LD_LIBRARY_PATH=$libraries" \
  build/arm/bin/known_answers_check) || die "$answers"
echo "$answers"
[[ $answers == *cpu:neon* ]] || die "the NEON kernels were not built"
