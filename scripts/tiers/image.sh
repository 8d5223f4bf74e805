# The Dockerfile's own steps, in a fresh Debian root. It needs root, and builds everything again.
# shellcheck shell=bash

need image
need_python test
run_pytest tests/deploy/test_image.py
