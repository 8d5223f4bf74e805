# The release wheel, installed as a user would install it, with today's frameworks, with the oldest
# that it claims, or with whichever are newest; or over every Transformers architecture.
# Settings: current oldest latest architectures
# shellcheck shell=bash

case $SETTING in
  oldest) need_stack oldest 3.11 ;;
  latest)
    rm -f build/stacks/latest/.latest # So that pip looks for upgrades.
    need_stack latest 3.14
    "$STACK/bin/pip" list | grep -E '^(torch|transformers|jax|flax|timm|numpy) '
    ;;
  *) need_stack current 3.12 test ;;
esac
if [[ $SETTING == architectures ]]; then
  HF_HUB_OFFLINE=1 run_pytest_in_stack tests/architectures
else
  run_pytest_in_stack tests/python
fi
