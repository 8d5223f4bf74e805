# Every Transformers architecture: tracing it against its real init, and a tiny model of it by name.
# shellcheck shell=bash

need_stack current 3.12 test
HF_HUB_OFFLINE=1 run_pytest_in_stack tests/architectures
