# The wheel, installed as a user would install it, with PyTorch, JAX and Transformers.
# shellcheck shell=bash

build_programs
need wheel
need_python test frameworks
"$VENV/bin/pip" install -q --force-reinstall --no-deps "$(scripts/build-wheel)"
run_pytest tests/python
