# The wheel with whichever frameworks are newest today, on the newest Python that is pinned.
# shellcheck shell=bash

rm -f build/stacks/latest/.latest # So that pip looks for upgrades.
need_stack latest 3.14
"$STACK/bin/pip" list | grep -E '^(torch|transformers|jax|flax|timm|numpy) '
run_pytest_in_stack tests/python
