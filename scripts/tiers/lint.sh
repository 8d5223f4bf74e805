# The style tier, and the slower linters.
# shellcheck shell=bash

need build test
# shellcheck source=scripts/tiers/style.sh
source scripts/tiers/style.sh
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
