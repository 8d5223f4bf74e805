# The server's turns, admission and jobs under ThreadSanitizer.
# shellcheck shell=bash

need build test
build build/tsan --preset=tsan server_tests
# ThreadSanitizer cannot lay out its memory under the address randomization of recent kernels.
TSAN_OPTIONS=suppressions=tests/server/tsan_suppressions.txt \
  setarch -R build/tsan/bin/server_tests --gtest_repeat=3 --gtest_brief=1
