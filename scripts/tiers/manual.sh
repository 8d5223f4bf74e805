# The manual: that it builds with no broken link, and that the code on its pages runs.
# shellcheck shell=bash

need_stack current 3.12 test
need service
need_conda grpcurl
run_pytest_in_stack tests/manual
