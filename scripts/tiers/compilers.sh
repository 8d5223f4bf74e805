# The known answers under GCC and Clang, at -O0 and -O3, in hostile floating-point environments; or
# that the whole product compiles for macOS on Apple silicon.
# Settings: linux macos
# shellcheck shell=bash

if [[ $SETTING == linux ]]; then
  need build clang
  for compiler in g++ clang++; do
    for level in -O0 -O3; do
      build "build/$compiler$level" "-DCMAKE_CXX_COMPILER=$compiler" -DCMAKE_BUILD_TYPE=Custom \
        "-DCMAKE_CXX_FLAGS=$level" -DSAMESEED_PROGRAMS=OFF known_answers_check
      say "$compiler $level"
      "build/$compiler$level/bin/known_answers_check"
    done
  done
  return
fi

# Zig's Clang has macOS's C and C++ headers. The other libraries' headers are Linux's copies.
need_python test
install_requirements "$VENV" python3 macos
conda_environment toolchain
conda_environment python3.12
out=$ROOT/build/macos
mkdir -p "$out"
"$TOOLS/toolchain/bin/protoc" -I proto "--cpp_out=$out" "--grpc_out=$out" \
  "--plugin=protoc-gen-grpc=$TOOLS/toolchain/bin/grpc_cpp_plugin" sameseed/v1/sameseed.proto
echo '""' >"$out/known_answers.inc"
git ls-files 'core/*.cc' 'client/*.cc' 'proto/*.cc' 'server/*.cc' ':!*_linux.cc' \
  tests/conformance_test.cc 'tests/'{proto,server,support}'/*.cc' ':!*/fail_at.cc' |
  xargs -P "$(nproc)" -I{} "$VENV/bin/python" -m ziglang c++ -target aarch64-macos.14.0 -std=c++20 \
    -O0 -g0 -fno-sanitize=all -w -DNDEBUG -DSAMESEED_VERSION='"0"' -DSAMESEED_GRPC_LOGS_TO_ABSEIL -I. -I"$out" \
    -isystem "$TOOLS/toolchain/include" -isystem "$TOOLS/python3.12/include/python3.12" \
    -isystem "$("$VENV/bin/python" -m nanobind --include_dir)" -c {} -o "$out/last.o"
