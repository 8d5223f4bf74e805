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
  ci:
    runs-on: ubuntu-24.04
    container: buildpack-deps:bookworm-scm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  # Every tier and setting that .ci/run leaves out.
  weekly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    name: ${{ matrix.tiers }}
    runs-on: ubuntu-24.04
    container:
      image: buildpack-deps:bookworm-scm
      options: --privileged # Two settings of the deploy tier mount a Debian root.
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        tiers:
          - compilers compilers:macos avx512 sweep fuzz
          - sanitize sanitize:thread
          - arm
          - ordinary:conda deploy deploy:source_install
          - deploy:image deploy:newcomer
          - python:oldest python:latest
          - python:architectures
          - manual released
          - trainers peft
          - engines
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Earlier releases are built from the history.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/test ${{ matrix.tiers }}

  # The scripts are for Linux, so this builds as a contributor would.
  macos:
    runs-on: macos-15
    timeout-minutes: 90
    env:
      MACOSX_DEPLOYMENT_TARGET: "14.0"
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
      - id: packages
        run: |
          echo "names=$(sed -n 's/^macos: //p' scripts/conda-packages.txt | xargs)" >>"$GITHUB_OUTPUT"
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: sameseed
          create-args: python=3.12 pip ${{ steps.packages.outputs.names }}
          init-shell: bash
      - run: pip install . -r scripts/requirements/test.txt
      - run: cmake --preset dev && cmake --build --preset dev --target conformance_tests server_tests
      - run: build/bin/conformance_tests && build/bin/server_tests
      - run: pytest tests/compatibility tests/port tests/programs/test_{folders,golden,seal}.py tests/python/test_api.py
