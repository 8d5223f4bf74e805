# The AVX-512 kernels' tests, for a machine that lacks it.
# shellcheck shell=bash

if [[ $(uname -m) != x86_64 ]] || ! grep -qx ID=debian /etc/os-release; then
  echo "skipped: the emulator is set up for Debian on x86-64"
  return
fi
build_tests conformance_tests core_tests
console=$(scripts/emulate-avx512 "'$SAMESEED_BIN/conformance_tests' --gtest_color=no --gtest_filter='*/Avx512' &&
  '$SAMESEED_BIN/core_tests' --gtest_color=no --gtest_filter='Kernels.*' && echo all passed" \
  "$SAMESEED_BIN"/{conformance,core}_tests)
echo "$console"
[[ $console == *"all passed"* && $console != *SKIPPED* ]] ||
  die "the AVX-512 tests failed or did not run; see build/avx512/screen"
