# pip install from a git URL, in a fresh virtual environment. It builds everything again.
# shellcheck shell=bash

need build wheel
need_python test
SAMESEED_TEST_GIT_INSTALL=1 run_pytest tests/python/test_install.py -k git
