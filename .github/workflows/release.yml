# Builds what a release ships, and keeps it as artifacts. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {arch: x86_64, runner: ubuntu-24.04}
          - {arch: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/build-wheel --arch ${{ matrix.arch }}
      - run: scripts/test wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.arch }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz

  image:
    strategy:
      matrix:
        target: [cpu, cuda]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --target "$TARGET" --tag "sameseed:$TARGET" .
      - run: docker run --rm --entrypoint sameseed "sameseed:$TARGET" selftest
      - run: docker save "sameseed:$TARGET" --output image.tar
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.target }}
          path: image.tar
