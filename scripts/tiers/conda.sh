# The ordinary suite against conda-forge's compiler, gRPC, protobuf and Abseil.
# shellcheck shell=bash

SAMESEED_TOOLCHAIN=conda SAMESEED_BUILD=build/conda scripts/test
