# The C++ tests and the server's fault tests, under AddressSanitizer (with its leak check) and UBSan.
# shellcheck shell=bash

need build test
need_python test
build build/sanitize --preset=sanitize
# The reference is slow here, so random slices run once each on the CPU, the GPU's kernels and a server.
repeats='RandomSlices.*/(Scalar|Avx2|OneThread|GpuKernelsOnOne|GpuKernelsInFull|ThreeServers|ServerWith)'
ctest --test-dir build/sanitize -j "$(nproc)" --output-on-failure \
  -E "$repeats|AtAnyAlignment/(OnOneThread|InFullBlocks)"
SAMESEED_BIN=$ROOT/build/sanitize/bin run_pytest tests/programs/test_protocol.py
