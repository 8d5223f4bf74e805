# The wheel with the oldest Python and frameworks that it claims.
# shellcheck shell=bash

need_stack oldest 3.11
run_pytest_in_stack tests/python
