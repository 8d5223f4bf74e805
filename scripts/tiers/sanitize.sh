# The C++ tests and the server's fault tests under AddressSanitizer, with its leak check, and UBSan;
# or the server's turns, admission and jobs under ThreadSanitizer.
# Settings: address thread
# shellcheck shell=bash

need build test
if [[ $SETTING == thread ]]; then
  build build/tsan --preset=tsan server_tests
  # ThreadSanitizer cannot lay out its memory under the address randomization of recent kernels.
  TSAN_OPTIONS=suppressions=tests/server/tsan_suppressions.txt \
    setarch -R build/tsan/bin/server_tests --gtest_repeat=3 --gtest_brief=1
  return
fi
need_python test
build build/sanitize --preset=sanitize
# The reference is slow here, so random slices run once each on the CPU, the GPU's kernels and a server.
ctest --test-dir build/sanitize -j "$(nproc)" --output-on-failure \
  -E 'RandomSlices.*/(Scalar|Avx2|OneThread|ThreeServers)'
SAMESEED_BIN=$ROOT/build/sanitize/bin run_pytest tests/programs/test_protocol.py
