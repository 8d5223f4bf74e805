# The known answers under GCC and Clang, at -O0 and -O3, in hostile floating-point environments.
# shellcheck shell=bash

need build clang
for compiler in g++ clang++; do
  for level in -O0 -O3; do
    build "build/$compiler$level" "-DCMAKE_CXX_COMPILER=$compiler" -DCMAKE_BUILD_TYPE=Custom \
      "-DCMAKE_CXX_FLAGS=$level" -DSAMESEED_PROGRAMS=OFF known_answers_check
    say "$compiler $level"
    "build/$compiler$level/bin/known_answers_check"
  done
done
