# Megatron-Core, DeepSpeed, torchtitan, litgpt, Fabric, Trainer, Accelerate, fairscale and PEFT, on CPU ranks.
# shellcheck shell=bash

need_stack trainers 3.12 current test
"$STACK/bin/pip" install -q --no-compile --no-deps -r scripts/requirements/bare_trainers.txt >&2
run_pytest_in_stack tests/trainers
run_pytest_in_stack tests/manual/test_snippets.py -k "megatron or deepspeed or torchtitan or adapters"
