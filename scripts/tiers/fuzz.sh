# A short seeded run of libFuzzer on each reader. SAMESEED_FUZZ_RUNS makes it longer.
# shellcheck shell=bash

need build clang
build build/fuzz --preset=fuzz fuzz_readers
for reader in initializer slice manifest lock layout expression safetensors; do
  corpus=build/fuzz/corpus/$reader
  rm -rf "$corpus"
  mkdir -p "$corpus"
  runs=${SAMESEED_FUZZ_RUNS:-40000}
  case $reader in
    manifest) cp tests/compatibility/stored/model.yaml "$corpus" && runs=$((runs / 16)) ;;
    layout | expression) runs=$((runs / 4)) ;;
    lock) cp tests/compatibility/stored/model.lock "$corpus" && runs=$((runs / 16)) ;;
  esac
  [[ ! -f tests/fuzz/$reader.txt ]] || split -l 1 "tests/fuzz/$reader.txt" "$corpus/seed-"
  say "Fuzzing the $reader reader, $runs times"
  SAMESEED_FUZZ_TARGET=$reader build/fuzz/bin/fuzz_readers -seed=1 "-runs=$runs" -max_len=4096 \
    -verbosity=0 -print_funcs=0 -artifact_prefix=build/fuzz/ "$corpus"
done
