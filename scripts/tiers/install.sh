# pip install from a git URL and from the sdist, each in a fresh virtual environment.
# shellcheck shell=bash

need build wheel
need_python test
run_pytest tests/deploy/test_source_install.py
