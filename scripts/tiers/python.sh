# The release wheel, installed as a user would install it, with today's frameworks.
# shellcheck shell=bash

need_stack current 3.12 test
run_pytest_in_stack tests/python
