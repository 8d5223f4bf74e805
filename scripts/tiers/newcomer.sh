# The README's two commands in a clean clone: without root, and in a fresh Debian 13. It needs
# root, and builds everything twice more.
# shellcheck shell=bash

need image
need_python test
run_pytest tests/deploy/test_newcomer.py
