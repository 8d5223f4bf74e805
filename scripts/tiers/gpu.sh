# The GPU code without a GPU: both plug-ins on emulated GPUs, and what the compilers made of them.
# shellcheck shell=bash

if [[ $(uname -m) != x86_64 ]]; then
  echo "skipped: the GPU compilers are set up for x86-64"
  return
fi
build_with_python
build_emulator
need_conda rocm-runtime
PYTHONPATH=$ROOT/$BUILD/python SAMESEED_GPU_BUILD=$ROOT/$BUILD/gpu run_pytest tests/gpu
