# Shared by the scripts: installing what is missing, and building. Everything here prints to
# stderr, so that stdout is left to the program that a script runs.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD=${SAMESEED_BUILD:-build} # Of the programs and the ordinary tests, under ROOT.
VENV=${SAMESEED_VENV:-$ROOT/$BUILD/venv}
TOOLS=${SAMESEED_TOOLS:-$ROOT/build/tools}
ARCH=${SAMESEED_ARCH:-$(uname -m)} # To build for. Only conda's toolchain can build for another.
# Packages are installed uncompiled, so without this every process would compile PyTorch again.
unset PYTHONDONTWRITEBYTECODE

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 3
}

has() { command -v "$1" >/dev/null; }

# shellcheck source=scripts/lib/packages.sh
source "$ROOT/scripts/lib/packages.sh"
# shellcheck source=scripts/lib/aarch64.sh
source "$ROOT/scripts/lib/aarch64.sh"
# shellcheck source=scripts/lib/build.sh
source "$ROOT/scripts/lib/build.sh"
# shellcheck source=scripts/lib/python.sh
source "$ROOT/scripts/lib/python.sh"
