name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Each push gets .ci/run. Weekly, and on demand, come the other tiers that a container can run.
  test:
    name: ${{ matrix.command }}
    runs-on: ubuntu-24.04
    container: buildpack-deps:bookworm-scm
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        command: >-
          ${{ fromJSON((github.event_name == 'push' || github.event_name == 'pull_request')
            && '[".ci/run"]'
            || '["scripts/test gpu-code compilers arm avx512 tsan fuzz sweep", "scripts/test conda install deploy",
                 "scripts/test oldest", "scripts/test latest", "scripts/test manual released"]') }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Release 1.0 is built from the history.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ${{ matrix.command }}
