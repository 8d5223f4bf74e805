# Old and new clients and servers together, against builds of releases 1.0 and 1.1.
# shellcheck shell=bash

need_released
need_stack current 3.12 test
run_pytest_in_stack tests/released
