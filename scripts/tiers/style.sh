# The linters that take seconds: formatting, ruff, types and shellcheck.
# shellcheck shell=bash

need lint
need_python lint
sources() { git ls-files --cached --others --exclude-standard -- "$@"; }

sources '*.cc' '*.h' '*.hpp' '*.c' '*.cu' | xargs clang-format-14 --dry-run --Werror
"$VENV/bin/ruff" check -q .
"$VENV/bin/ruff" format -q --check .
"$VENV/bin/mypy"
{ sources '*.sh' && sources scripts .ci deploy | xargs grep -l '^#!.*\(bash\|/sh\)'; } | xargs shellcheck -x
