# The C++ tests, the two programs as their users run them, and the Python package with no framework.
# shellcheck shell=bash

need_python test
build_tests -DSAMESEED_PYTHON=ON "-DPython_EXECUTABLE=$VENV/bin/python" \
  "-Dnanobind_DIR=$("$VENV/bin/python" -m nanobind --cmake_dir)"
ctest --test-dir "$BUILD" -j "$(nproc)" --output-on-failure
PYTHONPATH=$ROOT/$BUILD/python run_pytest tests/programs tests/compatibility tests/port tests/python
