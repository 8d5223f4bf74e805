# The C++ tests, and the two programs as their users run them.
# shellcheck shell=bash

build_tests
need_python test
ctest --test-dir "$BUILD" -j "$(nproc)" --output-on-failure
run_pytest tests/programs tests/compatibility tests/port
