# Tracing every Transformers architecture that builds from a small config, against its real init.
# shellcheck shell=bash

need_stack current 3.12 test
HF_HUB_OFFLINE=1 run_pytest_in_stack tests/architectures
