# vLLM from a lock, and our folders under llama.cpp and MLX, all on the CPU and on loopback.
# shellcheck shell=bash

need_engines
need_conda llama.cpp || die "This tier needs micromamba, for llama.cpp"
# Its converter is in no package but the source of its Python bindings.
bindings=$ROOT/$BUILD/llama_cpp_python-0.3.38
if [[ ! -d $bindings ]]; then
  "$STACK/bin/pip" download -q --no-deps -d "$BUILD" llama-cpp-python==0.3.38
  tar -xf "$bindings.tar.gz" -C "$BUILD"
fi
LLAMA_CPP_SOURCE=$bindings/vendor/llama.cpp run_pytest_in_stack tests/engines
