# Formatting, ruff, types and shellcheck, which take seconds; and, unless quick, the slower linters.
# Settings: all quick
# shellcheck shell=bash

need lint
need_python lint
sources() { git ls-files --cached --others --exclude-standard -- "$@"; }

sources '*.cc' '*.h' '*.hpp' '*.c' '*.cu' | xargs clang-format-14 --dry-run --Werror
"$VENV/bin/ruff" check -q .
"$VENV/bin/ruff" format -q --check .
"$VENV/bin/mypy"
{ sources '*.sh' && sources scripts .ci deploy | xargs grep -l '^#!.*\(bash\|/sh\)'; } | xargs shellcheck -x
[[ $SETTING != quick ]] || return 0

need build test
if has actionlint || need_conda actionlint; then actionlint; else echo "skipped: no actionlint"; fi
"$VENV/bin/python" scripts/fit_quantile_table.py | cmp - core/format/quantile_table.inc

# Every file gets the same flags, so those that only some configurations build are checked too.
build_tests sameseed_proto
say "Running clang-tidy"
sources '*.cc' | xargs ls -S | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- \
  -std=c++20 -DNDEBUG -DSAMESEED_VERSION='"0"' -I. -I"$BUILD/core" -isystem "$BUILD/proto" \
  -isystem "$("$VENV/bin/python" -m nanobind --include_dir)" \
  -isystem "$("$VENV/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
  2> >(grep -v 'warnings\? generated' >&2)
