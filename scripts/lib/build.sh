# Configuring and building with CMake.
# shellcheck shell=bash

# Empties a build folder of what another compiler or other libraries made. Ninja would not notice,
# since installed headers keep their old dates.
forget_other_toolchains() {
  local stamp=$TOOLCHAIN
  [[ $TOOLCHAIN == system ]] || stamp+=" $(cksum <"$LIBRARIES/.packages")"
  if [[ $(cat "$1/.toolchain" 2>/dev/null || echo system) != "$stamp" ]]; then
    rm -rf "${1:?}"/{CMakeCache.txt,CMakeFiles,build.ninja,bench,client,core,proto,server,tests}
  fi
  mkdir -p "$1"
  echo "$stamp" >"$1/.toolchain"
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
    forget_other_toolchains "$folder"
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

# build_main [-DOPTION]... [TARGET]...: the usual build, with a plug-in for any GPU that is here.
build_main() { build "$BUILD" "-DSAMESEED_CUDA=$(cuda_setting)" "-DSAMESEED_HIP=$(hip_setting)" "$@"; }

# The GPU plug-ins, with the compilers that the wheel has, and the emulated GPUs, in $BUILD/gpu.
build_emulator() {
  need build
  conda_environment cuda
  use_conda_rocm
  CUDACXX=$TOOLS/cuda/bin/nvcc build "$BUILD/gpu" -DSAMESEED_PROGRAMS=OFF -DSAMESEED_CUDA=ON \
    -DCMAKE_CUDA_ARCHITECTURES=90-virtual -DSAMESEED_HIP=ON -DSAMESEED_HIP_TARGETS=gfx942 \
    -DSAMESEED_EMULATOR=ON emulator
}
