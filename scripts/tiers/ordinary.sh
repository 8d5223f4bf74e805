# The C++ tests, the two programs as their users run them, and the Python package with no framework.
# The setting conda builds with conda-forge's compiler, gRPC, protobuf and Abseil.
# Settings: usual conda
# shellcheck shell=bash

if [[ $SETTING == conda ]]; then
  SAMESEED_TOOLCHAIN=conda SAMESEED_BUILD=build/conda scripts/test
  return
fi
build_with_python
ctest --test-dir "$BUILD" -j "$(nproc)" --output-on-failure
PYTHONPATH=$ROOT/$BUILD/python run_pytest tests/programs tests/compatibility tests/port tests/python
say "The promises about files and sockets again, with the calls that macOS gets"
SAMESEED_BIN=$ROOT/$BUILD/portable run_pytest tests/programs/test_{output,folders,gen}.py
