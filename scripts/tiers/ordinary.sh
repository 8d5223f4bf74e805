# The C++ tests, the two programs as their users run them, and the Python package with no framework.
# shellcheck shell=bash

build_with_python
ctest --test-dir "$BUILD" -j "$(nproc)" --output-on-failure
PYTHONPATH=$ROOT/$BUILD/python run_pytest tests/programs tests/compatibility tests/port tests/python
