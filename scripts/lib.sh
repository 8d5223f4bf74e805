# Shared by the scripts: installing what is missing, and building. Everything here prints to
# stderr, so that stdout is left to the program that a script runs.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=${SAMESEED_VENV:-$ROOT/build/venv}
TOOLS=${SAMESEED_TOOLS:-$ROOT/build/tools}
# Packages are installed uncompiled, so without this every process would compile PyTorch again.
unset PYTHONDONTWRITEBYTECODE

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 3
}

# Prints the packages of the named lists in scripts/packages.txt.
packages_for() {
  local list
  for list in "$@"; do
    sed -n "s/^$list: //p" "$ROOT/scripts/packages.txt"
  done | xargs -n 1
}

# Installs those of the named lists' packages that are missing.
need() {
  local package missing=() sudo=()
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    list_missing "$@"
    return
  fi
  for package in $(packages_for "$@"); do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq >&2 || say "apt-get update failed; going on with the old lists"
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -q --no-install-recommends "${missing[@]}" </dev/null >&2 ||
    die "could not install: ${missing[*]}"
}

# Without apt, looks for the tools and libraries themselves.
list_missing() {
  local name missing=()
  for name in c++ cmake ninja pkg-config protoc grpc_cpp_plugin; do
    command -v "$name" >/dev/null || missing+=("$name")
  done
  for name in grpc++ protobuf absl_status tbb libhwy libisal openssl yaml-0.1 CLI11 nlohmann_json \
    prometheus-cpp-pull; do
    pkg-config --exists "$name" 2>/dev/null || missing+=("$name")
  done
  ((${#missing[@]} == 0)) ||
    die "install these and run this again: ${missing[*]} (on Debian: $(packages_for "$@" | xargs))"
}

find_nvcc() { command -v nvcc || command -v /usr/local/cuda/bin/nvcc; }

# ON where there is a GPU and a toolkit, unless SAMESEED_CUDA says otherwise.
cuda_setting() {
  if [[ -n ${SAMESEED_CUDA:-} ]]; then
    echo "$SAMESEED_CUDA"
  elif nvidia-smi -L >/dev/null 2>&1 && find_nvcc >/dev/null; then
    echo ON
  else
    echo OFF
  fi
}

# build FOLDER [-DOPTION | --preset=NAME]... [TARGET]...: configures if anything changed, and builds.
build() {
  local folder=$ROOT/$1 argument options=() targets=()
  shift
  for argument in "$@"; do
    if [[ $argument == -* ]]; then options+=("$argument"); else targets+=("$argument"); fi
  done
  mkdir -p "$folder"
  (
    flock 9 # Two scripts started together take turns.
    if [[ ! -f $folder/build.ninja || $(cat "$folder/.options" 2>/dev/null) != "${options[*]}" ]]; then
      say "Configuring ${folder#"$ROOT/"}"
      cmake -S "$ROOT" -B "$folder" -G Ninja --log-level=WARNING "${options[@]}" || exit
      echo "${options[*]}" >"$folder/.options"
    fi
    [[ $(ninja -C "$folder" -n "${targets[@]}") == *"no work to do"* ]] && exit
    say "Building ${targets[*]:-everything}; the first time takes a few minutes"
    ninja -C "$folder" -j "$(nproc)" "${targets[@]}"
  ) 9>"$folder/.lock" </dev/null >&2 || die "the build failed"
}

# Installs scripts/requirements/NAME.txt for each name into the project's own virtual environment.
need_python() {
  local name file python=/usr/bin/python3
  need python
  [[ -x $python ]] || python=python3
  [[ -x $VENV/bin/pip ]] || "$python" -m venv "$VENV" || die "could not make $VENV"
  for name in "$@"; do
    file=$ROOT/scripts/requirements/$name.txt
    cmp -s "$file" "$VENV/.$name" && continue
    say "Installing the Python packages in ${file#"$ROOT/"}"
    "$VENV/bin/pip" install -q --no-compile -r "$file" </dev/null >&2 || die "pip failed"
    cp "$file" "$VENV/.$name"
  done
}

# Puts programs from conda-forge on the PATH. Fails if there is no micromamba to get them with.
need_conda() {
  local package
  for package in "$@"; do
    if [[ ! -d $TOOLS/$package/bin ]]; then
      command -v micromamba >/dev/null || return 1
      say "Installing $package"
      micromamba create -q -y -p "$TOOLS/$package" -c conda-forge "$package" </dev/null >&2 ||
        die "could not install $package"
    fi
    PATH=$PATH:$TOOLS/$package/bin
  done
}
