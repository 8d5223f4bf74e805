# Installing the compiler, libraries and tools that are missing, from apt or conda-forge.
# shellcheck shell=bash

has_apt() { has apt-get && has dpkg-query; }

# packages_in FILE LIST...: prints the packages of the named lists, one a line.
packages_in() {
  local list
  for list in "${@:2}"; do
    sed -n "s/^$list: //p" "$ROOT/scripts/$1"
  done | xargs -r -n 1
}

missing_from_debian() {
  local package
  for package in $(packages_in packages.txt "$@"); do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || echo "$package"
  done
}

# Where the compiler and the libraries come from: the system, if it has them or this user can
# install them unattended, and otherwise conda-forge, which needs no root. A conda build stays one.
choose_toolchain() {
  if grep -qs ^conda "$ROOT/$BUILD/.toolchain"; then
    echo conda
  elif ! has micromamba; then
    echo system
  elif has_apt && { ((EUID == 0)) || [[ -z $(missing_from_debian build test python) ]] ||
    sudo -n true 2>/dev/null; }; then
    echo system
  else
    echo conda
  fi
}

TOOLCHAIN=${SAMESEED_TOOLCHAIN:-$(choose_toolchain)}
[[ $TOOLCHAIN =~ ^(system|conda)$ ]] || die "SAMESEED_TOOLCHAIN is system or conda, not $TOOLCHAIN"

# Installs what the named lists of scripts/packages.txt stand for.
need() {
  local list from_system=()
  for list in "$@"; do
    if [[ $TOOLCHAIN == conda && $list =~ ^(build|test)$ ]]; then
      use_conda_toolchain
    else
      from_system+=("$list")
    fi
  done
  ((${#from_system[@]} > 0)) || return 0
  if has_apt; then
    need_debian "${from_system[@]}"
  elif [[ " ${from_system[*]} " == *" build "* ]]; then
    check_installed_by_hand
  fi
}

need_debian() {
  local missing sudo=()
  mapfile -t missing < <(missing_from_debian "$@")
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    sudo=(sudo)
    if ! has sudo || ! { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; then
      has micromamba || die "put micromamba on the PATH, which needs no root, or have root run: apt-get install ${missing[*]}"
      die "have root run: apt-get install ${missing[*]}"
    fi
  fi
  say "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq >&2 || say "apt-get update failed; going on with the old lists"
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -q -o DPkg::Lock::Timeout=600 --no-install-recommends "${missing[@]}" </dev/null >&2 ||
    die "could not install: ${missing[*]}"
}

# A system without apt may have been given the libraries by hand. CMake names any that are missing.
check_installed_by_hand() {
  if has c++ && has cmake && has ninja && pkg-config --exists grpc++ 2>/dev/null; then return; fi
  die "put micromamba on the PATH; it fetches the compiler and the libraries, and needs no root"
}

# Makes $TOOLS/NAME from conda-forge: the list of that name in scripts/conda-packages.txt, or else
# the one package.
conda_environment() {
  local prefix=$TOOLS/$1 platform=() packages
  [[ $1 != *-aarch64 ]] || platform=(--platform linux-aarch64)
  packages=$(packages_in conda-packages.txt "$1")
  packages=${packages:-$1}
  mkdir -p "$TOOLS"
  (
    flock 9
    [[ $(cat "$prefix/.packages" 2>/dev/null) != "$packages" ]] || exit 0
    has micromamba || die "put micromamba on the PATH; it fetches $1 from conda-forge, and needs no root"
    say "Installing $1 from conda-forge"
    rm -rf "$prefix"
    xargs micromamba create -q -y -p "$prefix" "${platform[@]}" --override-channels -c conda-forge \
      <<<"$packages" >&2 || die "could not install $1"
    echo "$packages" >"$prefix/.packages"
  ) 9>"$TOOLS/.lock" || exit
}

# Puts programs from conda-forge on the PATH, after any that are there. Fails if there is no
# micromamba to get them with.
need_conda() {
  local name
  for name in "$@"; do
    [[ -d $TOOLS/$name ]] || has micromamba || return 1
    conda_environment "$name"
    PATH=$PATH:$TOOLS/$name/bin
  done
}

# Sets the environment up to build for $ARCH, and sets $LIBRARIES to the prefix of its libraries.
use_conda_toolchain() {
  local name=toolchain
  [[ $ARCH == x86_64 ]] || name=arm-tools
  local prefix=$TOOLS/$name
  [[ $TOOLS != *[[:space:]]* ]] ||
    die "conda's compiler cannot live in $TOOLS; set SAMESEED_TOOLS to a folder with no blank in its path"
  conda_environment "$name"
  [[ $PATH == "$prefix/bin:"* ]] || PATH=$prefix/bin:$PATH
  export CXX=$prefix/bin/$ARCH-conda-linux-gnu-g++
  LIBRARIES=$prefix
  [[ $ARCH == x86_64 ]] || LIBRARIES=$TOOLS/libraries-aarch64
  # Flags from the user's own environment would bring in that one's libraries.
  export CUDAHOSTCXX=$CXX CMAKE_PREFIX_PATH=$LIBRARIES PKG_CONFIG=$prefix/bin/pkgconf \
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$LIBRARIES/lib/pkgconfig:$LIBRARIES/share/pkgconfig \
    CXXFLAGS='' LDFLAGS="-L$LIBRARIES/lib -Wl,-rpath,$LIBRARIES/lib -Wl,-rpath-link,$LIBRARIES/lib"
  [[ $ARCH == x86_64 ]] || make_aarch64_libraries
  if [[ $(cuda_setting) == ON ]]; then
    conda_environment cuda
    [[ $ARCH == "$(uname -m)" ]] || add_aarch64_cuda_runtime
    export CUDACXX=$TOOLS/cuda/bin/nvcc
  fi
  if [[ $(hip_setting) == ON ]]; then use_conda_rocm; fi
}

# unpack_wheel REQUIREMENT FOLDER [PIP_OPTION]...: for files that only a wheel on PyPI has.
unpack_wheel() {
  conda_environment python3.12
  "$TOOLS/python3.12/bin/pip" install -q --root-user-action ignore --no-compile --no-deps --only-binary :all: --target "$2" \
    "${@:3}" "$1" >&2 || die "could not fetch $1"
}

# Enough of ROCm to compile with. conda-forge has all but HIP's headers, which Triton's wheel has.
use_conda_rocm() {
  export ROCM_PATH=$TOOLS/rocm
  conda_environment rocm
  (
    flock 9
    [[ ! -f $ROCM_PATH/share/hip/version ]] || exit 0
    unpack_wheel triton==3.9.0 "$ROCM_PATH/triton"
    cp -r "$ROCM_PATH"/triton/triton/backends/amd/include/hip "$ROCM_PATH/include"
    rm -r "$ROCM_PATH/triton"
    mkdir -p "$ROCM_PATH/share/hip"
    sed -n 's/^#define \(HIP_VERSION_\(MAJOR\|MINOR\|PATCH\)\) /\1=/p' \
      "$ROCM_PATH/include/hip/hip_version.h" >"$ROCM_PATH/share/hip/version"
  ) 9>"$ROCM_PATH/.lock" || exit
}

find_nvcc() { command -v nvcc || command -v /usr/local/cuda/bin/nvcc; }

# ON where there is a GPU and a toolkit can be had, unless SAMESEED_CUDA says otherwise.
cuda_setting() {
  if [[ -n ${SAMESEED_CUDA:-} ]]; then
    echo "$SAMESEED_CUDA"
  elif nvidia-smi -L >/dev/null 2>&1 && { [[ $TOOLCHAIN == conda ]] || find_nvcc >/dev/null; }; then
    echo ON
  else
    echo OFF
  fi
}

# The same for AMD's GPUs, and SAMESEED_HIP.
hip_setting() {
  if [[ -n ${SAMESEED_HIP:-} ]]; then
    echo "$SAMESEED_HIP"
  elif [[ -e /dev/kfd && ($TOOLCHAIN == conda || -d ${ROCM_PATH:-/opt/rocm}/include/hip) ]]; then
    echo ON
  else
    echo OFF
  fi
}
