# Old and new clients and servers together, against a build of release 1.0.
# shellcheck shell=bash

need_released
need_stack current 3.12 test
run_pytest_in_stack tests/released
