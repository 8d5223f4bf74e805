# The release wheels, each in a fresh virtual environment, and on glibc 2.28.
# shellcheck shell=bash

need_python test
build_wheels
run_pytest tests/wheel/test_wheel.py
