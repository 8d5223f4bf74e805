# Virtual environments: for the tests, for each stack of frameworks, and for earlier releases.
# shellcheck shell=bash

# install_requirements VENV PYTHON NAME...: installs scripts/requirements/NAME.txt for each name
# into a virtual environment, which is made with that Python if it is not there.
install_requirements() {
  local folder=$1 python=$2 name file
  [[ -x $folder/bin/pip && -x $folder/bin/python ]] || "$python" -m venv --clear "$folder" ||
    die "could not make $folder"
  for name in "${@:3}"; do
    file=$ROOT/scripts/requirements/$name.txt
    cmp -s "$file" "$folder/.$name" && continue
    say "Installing the Python packages in ${file#"$ROOT/"}"
    "$folder/bin/pip" install -q --no-compile --upgrade -r "$file" </dev/null >&2 || die "pip failed"
    cp "$file" "$folder/.$name"
  done
}

# Installs the named requirements into $VENV, which serves the ordinary suite and the linters.
need_python() {
  local python=/usr/bin/python3
  if [[ $TOOLCHAIN == conda ]]; then
    conda_environment python3.12
    python=$TOOLS/python3.12/bin/python
  else
    need python
    [[ -x $python ]] || python=python3
  fi
  install_requirements "$VENV" "$python" "$@"
}

# Builds the release wheels, once in a run.
build_wheels() {
  [[ -n ${wheels_built:-} ]] || "$ROOT/scripts/build-wheel" >/dev/null
  wheels_built=yes
}

# need_stack NAME PYTHON_VERSION [REQUIREMENTS]...: sets $STACK to a virtual environment with the
# frameworks of scripts/requirements/NAME.txt and our wheel, installed as a user would install it.
need_stack() {
  STACK=$ROOT/build/stacks/$1
  conda_environment "python$2"
  install_requirements "$STACK" "$TOOLS/python$2/bin/python" "$1" "${@:3}"
  build_wheels
  "$STACK/bin/pip" install -q --force-reinstall --no-deps --no-index -f "$ROOT/dist" sameseed >&2
}

# build_release VERSION COMMIT: prints the bin folder of a virtual environment that has a release,
# built from this repository's history: its two programs, and a Python with its package.
build_release() {
  local folder=$ROOT/build/released-$1
  local bin=$folder/venv/bin
  echo "$bin"
  [[ ! -x $bin/sameseed ]] || return 0
  need build python wheel
  mkdir -p "$folder/source"
  git -C "$ROOT" archive "$2" | tar -x -C "$folder/source" ||
    die "release $1 is built from commit $2; fetch the whole history"
  install_requirements "$folder/venv" /usr/bin/python3 test
  say "Building release $1, which takes a few minutes"
  "$bin/pip" install -q -r "$folder/source/scripts/requirements/wheel.txt" >&2
  PATH=$bin:$PATH CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    pip install -q --no-build-isolation "$folder/source" >&2 || die "release $1 did not build"
}

need_released() {
  SAMESEED_RELEASED=$(build_release 1.0 888b9c0)
  SAMESEED_RELEASED_1_1=$(build_release 1.1 51c9918)
  export SAMESEED_RELEASED SAMESEED_RELEASED_1_1
}

# The stack that has vLLM and MLX.
need_engines() {
  need_stack engines 3.12
  "$STACK/bin/pip" install -q --no-compile --no-deps -r "$ROOT/scripts/requirements/bare_engines.txt" >&2
  # `vllm serve` looks up its own version under the name that the official build has.
  local official=$STACK/lib/python3.12/site-packages/vllm-0.32.0+cpu.dist-info
  mkdir -p "$official"
  printf 'Metadata-Version: 2.1\nName: vllm\nVersion: 0.32.0+cpu\n' >"$official/METADATA"
}
