# That cost grows no faster than the job, in counts of instructions. COST_SEEDS=0:300 searches further.
# shellcheck shell=bash

build_tests cost_probe
need cost
need_python test
run_pytest tests/cost
