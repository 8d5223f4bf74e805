# The C++ tests and the server's fault tests, under AddressSanitizer (with its leak check) and UBSan.
# shellcheck shell=bash

need build test
need_python test
build build/sanitize --preset=sanitize
ctest --test-dir build/sanitize -j "$(nproc)" --output-on-failure
SAMESEED_BIN=$ROOT/build/sanitize/bin run_pytest tests/programs/test_protocol.py
