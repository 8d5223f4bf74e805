# The aarch64 wheel under qemu, on glibc 2.28: the main job, the conformance suite, stored files,
# PyTorch, and a cluster that mixes it with x86-64.
# shellcheck shell=bash

if [[ $(uname -m) != x86_64 ]] || ! has_apt; then
  echo "skipped: the emulator is set up for Debian on x86-64"
  return
fi
build_programs
need arm
need_python test
scripts/build-wheel --arch aarch64 >/dev/null
(
  export ARCH=aarch64 TOOLCHAIN=conda SAMESEED_CUDA=OFF SAMESEED_HIP=OFF
  need build
  build build/aarch64 -DSAMESEED_TESTS=ON conformance_tests
) || exit
run_pytest tests/wheel/test_on_aarch64.py
