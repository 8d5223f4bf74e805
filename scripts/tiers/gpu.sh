# What can be checked of the GPU code without a GPU: its PTX, and HIP.
# shellcheck shell=bash

need build
need_python test
if [[ $(uname -m) == x86_64 ]] && grep -qx ID=debian /etc/os-release; then need hip; fi
need_conda cuda || say "There is no micromamba, so only a CUDA Toolkit on the PATH will be used"
run_pytest tests/gpu
