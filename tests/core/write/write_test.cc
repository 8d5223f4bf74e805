// Writing locks and weights.
#include <gmock/gmock.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "tests/support/library.h"

namespace sameseed::test {
namespace {

using testing::HasSubstr;

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  std::string OneOf(std::initializer_list<std::string> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::string Step(int depth) {
    if (depth == 0) return OneOf({"x", "x", "-x", "2", "-0.0", "1e22", "1 / 3"});
    const std::string a = Step(depth - 1);
    const std::string b = Step(static_cast<int>(random_() % depth));
    return OneOf({"-(" + a + ")", "-(-(" + a + "))", "(" + a + ")+(" + b + ")", a + "-" + b,
                  "(" + a + ")*" + b, b + "-(" + a + ")", "min(" + a + "," + b + ")",
                  "(" + a + ")/7"});
  }

  std::string Manifest() {
    std::string text = OneOf({"seed: 0\n", "seed: 18446744073709551615\n",
                              "seed: 1\ndtype: f8_e5m2\nscaling: dynamic:row\n"}) +
                       "tensors:\n";
    const std::string name =
        OneOf({"w", "", "<<", "null", "a: b # c", " \t\u2028\x7f", "{q}", std::string(1500, '"')});
    for (const std::string& key : {name, std::string("l.{9..10}")}) {
      absl::StrAppend(
          &text, "  ? ", Quote(key),
          "\n  : {shape: ", OneOf({"[]", "[3]", "[2, 3]", "[0, 3]", "[2, 1, 3]"}), ", init: \"",
          OneOf({"normal", "bits", "uniform(-0.0, 1e-30)", "he_normal", "trunc_normal(a=-inf)",
                 "constant(-0.0)", "constant(9007199254740993)", "literal([1, -2.5, 1e20])",
                 "orthogonal(gain=-1/3)", "eye", "dirac(2)", "normal(3, 0)"}),
          "\"",
          OneOf({"", ", dtype: bf16", ", dtype: i64", ", dtype: f8_e4m3fn, scaling: dynamic"}),
          OneOf({"", "", ", seed: 5", ", offset: 7", ", stream_name: other", ", stream: 0",
                 ", zero_rows: [1, 0, 1]"}),
          OneOf({"", ", then: [\"" + Step(3) + "\", \"" + Step(1) + "\"]"}), "}\n");
    }
    return text + "  tie: {same_as: l.9}\n";
  }

 private:
  std::mt19937 random_;
};

TEST_F(Library, WhateverLockWritesItReadsBackAndFindsUpToDate) {
  Dice dice(1);
  for (int locked = 0, tries = 0; locked < 300; ++tries) {
    ASSERT_LT(tries, 30000) << "nearly everything is refused";
    const std::string text = dice.Manifest();
    const OpenOptions options = {.only = {dice.OneOf({"*", "*", "tie", "l.*"})}};
    const auto weights = Weights::Open(Must(Manifest::Parse(text, "m.yaml")), options);
    const std::string path = scratch_.Path("m.lock");
    const auto lock = weights.ok() ? MakeLock(**weights, path, context_) : weights.status();
    if (absl::IsInvalidArgument(lock.status())) continue;  // Many combinations are rightly refused.
    ++locked;
    const Verdict verdict = Must(CheckLock(**weights, path, context_)).verdict;
    ASSERT_TRUE(verdict.ok()) << text << verdict.ToString();
    ASSERT_EQ(LockOf(Must(lock).text), lock->text);
  }
}

TEST_F(Library, ALockOverEitherLimitIsRefused) {
  std::string numbers = "0";
  for (int i = 1; i < 5000; ++i) absl::StrAppend(&numbers, ", ", i);
  const auto complaint = [&](const std::string& names, const std::string& fields) {
    const auto weights =
        Open("seed: 1\ntensors:\n  " + names + ": {shape: [5000], " + fields + "}\n");
    return std::string(MakeLock(*weights, std::nullopt, context_).status().message());
  };
  EXPECT_THAT(complaint("l.{0..19999}", "init: \"literal([" + numbers + "])\""),
              HasSubstr("512 MiB"));
  EXPECT_THAT(complaint("l.{0..5099}", "init: ones, zero_rows: [" + numbers + "]"),
              HasSubstr("24 Mi values"));
}

TEST_F(Library, ALockReplacesOnlyNothingOrALock) {
  const auto weights = Open("seed: 1\ntensors: {w: {shape: 2, init: ones}}");
  for (const char* old : {"", "# Note.\r\nlock: 1\r\n<<<<<<< ours", "{\"lock\": 7}"}) {
    EXPECT_EQ(MakeLock(*weights, scratch_.Write("old", old), context_).status(), absl::OkStatus())
        << old;
  }
  for (const char* old : {"notes", "\n", "# lock: 1, crc64\ntensors: {w: {shape: 2}}",
                          "tensors:\n  lock: {same_as: crc64}"}) {
    EXPECT_THAT(MakeLock(*weights, scratch_.Write("old", old), context_).status().ToString(),
                HasSubstr("not a lock"))
        << old;
  }
}

TEST_F(Library, AShardOfALockWithNoSealIsProvedUnlessItIsTrusted) {
  const std::string lock =
      Unsealed(LockOf("seed: 1\ntensors: {w: {shape: [3000000], init: uniform}}"));
  const auto write = [&](bool trust_lock) {
    const OpenOptions options = {.shard = Shard{1, 100}, .trust_lock = trust_lock};
    return WriteWeights(Open(Edited(lock, "high=1", "high=2"), options),
                        scratch_.Path("w.safetensors"), std::nullopt, false, context_)
        .status();
  };
  EXPECT_THAT(write(false).ToString(), HasSubstr("w: crc64 is"));
  EXPECT_FALSE(std::filesystem::exists(scratch_.Path("w.safetensors")));
  EXPECT_EQ(write(true), absl::OkStatus());
  const Manifest reshaped = Must(Manifest::Parse(Edited(lock, "[3000000]", "[3000001]"), "m.lock"));
  EXPECT_THAT(Model::From(reshaped).status().ToString(), HasSubstr("the digest is not"));
}

TEST_F(Library, AnErrorBeforeCommitLeavesNothing) {
  context_.before_commit = [] { return absl::CancelledError(); };
  const auto weights = Open("seed: 1\ntensors: {w: {shape: 2, init: ones}}");
  EXPECT_FALSE(WriteWeights(weights, scratch_.Path("w.npy"), std::nullopt, false, context_).ok());
  EXPECT_FALSE(MakeLock(*weights, scratch_.Path("w.lock"), context_).ok());
  EXPECT_TRUE(std::filesystem::is_empty(scratch_.Path("")));
}

}  // namespace
}  // namespace sameseed::test
