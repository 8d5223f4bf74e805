# What can be checked of the GPU code without a GPU: its PTX, every architecture, and HIP.
# shellcheck shell=bash

need_python test
if [[ $(uname -m) == x86_64 ]] && grep -qx ID=debian /etc/os-release; then need hip; fi
if find_nvcc >/dev/null; then
  scripts/gpu-check --build
  build build/cuda -DSAMESEED_CUDA=ON -DSAMESEED_TESTS=ON sameseed
fi
run_pytest tests/gpu
