// Parts, norms and the numbers of ranges, as manifests and locks write them.
#include <gmock/gmock.h>
#include <mpfr.h>

#include <numeric>
#include <random>

#include "core/format/square_sum.h"
#include "tests/support/library.h"

namespace sameseed::test {
namespace {

using testing::HasSubstr;

class Stages : public Library {
 protected:
  static std::string Text(const std::string& tensors) { return "seed: 1\ntensors:\n" + tensors; }

  static std::vector<double> ValuesOf(const std::string& tensors, size_t task = 0) {
    return Decoded({Open(Text(tensors))->tasks()[task]});
  }

  std::string Complaint(const std::string& tensors) const {
    const auto manifest = Manifest::Parse(Text(tensors), "m.yaml");
    const auto weights = manifest.ok() ? Weights::Open(*manifest) : manifest.status();
    return std::string(
        (weights.ok() ? MakeLock(**weights, {}, context_).status() : weights.status()).message());
  }
};

TEST_F(Stages, APartChangesNoOtherElementAndKeepsItsOwnWords) {
  const auto plain = ValuesOf("  w: {shape: [4, 6], init: normal}");
  const auto uniform = ValuesOf("  w: {shape: [4, 6], init: uniform}");
  const auto mixed = ValuesOf(R"(  w:
    parts: [{view: [4, 3, 2], slice: "..., 1", init: uniform}, {slice: "-1, :2", then: x * 4}]
    shape: [4, 6]
    init: normal)");
  for (size_t i = 0; i < 24; ++i)
    EXPECT_EQ(mixed[i], (i % 2 == 1 ? uniform : plain)[i] * (i / 2 == 9 ? 4 : 1)) << i;
}

TEST_F(Stages, APartHasItsOwnFans) {
  EXPECT_EQ(
      ValuesOf("  w: {shape: [8, 16], init: zeros, parts: [{view: [32, 4], init: lecun_uniform}]}"),
      ValuesOf("  w: {shape: [32, 4], init: lecun_uniform}"));
}

TEST_F(Stages, ANormFollowsItsTensorThroughTiesAndRanges) {
  const std::string tensors = R"(
  g.{0..1}: {shape: [3, 1], norm: {of: "tie.{0..1}", axes: -1}}
  tie.{0..1}: {same_as: "v.{0..1}"}
  v.{0..1}: {shape: [3, 50], init: normal, seed: 9, offset: 2})";
  const auto norms = ValuesOf(tensors, 1);
  const auto v = ValuesOf(tensors, 3);
  for (size_t row = 0; row < 3; ++row) {
    const double* first = &v[row * 50];
    EXPECT_NEAR(norms[row], std::sqrt(std::inner_product(first, first + 50, first, 0.0)), 1e-6);
  }
  OpenOptions only = {.only = {"g.1"}};
  EXPECT_EQ(Decoded(Open(LockOf(Text(tensors), only))->tasks()), norms);
}

TEST_F(Stages, ALockSpellsEveryStageAndFollowsAnotherSeed) {
  const std::string text = Text(R"(
  g: {shape: [4], norm: {of: v, axes: [0]}, then: x * 2}
  v:
    shape: [5, 4]
    init: he_normal
    then: exp(x)
    parts: [{slice: "1:3", init: orthogonal}, {start: 0, shape: [4], strides: [5], then: x + 1}]
    zero_rows: [4]
    normalize: {axes: [1], to: sqrt(2)})");
  const std::string lock = LockOf(text);
  EXPECT_EQ(LockOf(lock), lock);
  const OpenOptions other = {.overrides = {.seed = 2}};
  EXPECT_EQ(LockOf(lock, other), LockOf(text, other));
}

TEST_F(Stages, ASliceOfAHugeNormalizedTensorCostsItsOwnGroups) {
  for (const auto& [axis, slice] : {std::pair("1", "7:8"), {"0", ":,7:8"}}) {
    OpenOptions options;
    ASSERT_EQ(options.Set("slice", slice), absl::OkStatus());
    const auto row =
        Decoded(Open(Text(absl::StrCat(
                         "  w: {shape: [400000, 400000], init: normal, normalize: ", axis, "}")),
                     options)
                    ->tasks());
    EXPECT_NEAR(std::inner_product(row.begin(), row.end(), row.begin(), 0.0), 1, 1e-6);
  }
}

TEST_F(Stages, ExpressionsKnowTheNumbersInTheName) {
  EXPECT_EQ(LockOf(Text(R"(
  h.{2..3}.{5..5}: {shape: [4], init: normal(std=0.02 / sqrt(2 * (i + 1))), then: x + j, stream_name: s})")),
            LockOf(Text(R"(
  h.2.5: {shape: [4], init: normal(std=0.02 / sqrt(6)), then: x + 5, stream_name: s}
  h.3.5: {shape: [4], init: normal(std=0.02 / sqrt(8)), then: x + 5, stream_name: s})")));
}

TEST_F(Stages, ErrorsNameTheCause) {
  const std::string w = "  w: {shape: [4, 6], init: normal, ";
  const std::string v = "  v: {shape: [4, 6], init: normal}\n";
  for (const auto& [tensors, complaint] : std::vector<std::pair<std::string, std::string>>{
           {w + "parts: [{slice: '2:5', init: ones}]}",
            "m.yaml:3: w: parts: part 1: slice: 2:5 overruns axis 0 of [4, 6]"},
           {w + "parts: [{slice: '::-1', init: ones}]}", "a step must be 1 or more"},
           {w + "parts: [{slice: 0}]}", "needs init, then, or both"},
           {w + "parts: [{init: ones}]}", "give a slice"},
           {w + "parts: [{slcie: 0}]}", "did you mean \"slice\""},
           {w + "parts: [{view: [5, 5], init: ones}]}", "has 25 elements, but the tensor has 24"},
           {w + "parts: [{shape: [3, 3], strides: [2, 1], init: ones}]}", "overlap"},
           {w + "parts: [{start: 4, shape: [5], strides: [5], init: ones}]}", "reaches element 24"},
           {w + "parts: [{slice: 0, init: eye}]}", "part 1: init: eye needs 2 dimensions"},
           {w + "dtype: f16, parts: [{slice: 0, init: constant(1e6)}]}", "too large for f16"},
           {w + "normalize: [1, -1]}", "axis 1 is named twice"},
           {w + "normalize: 2}", "there is no axis 2"},
           {w + "norm: {of: v, axes: 0}}", "either init or norm"},
           {v + "  g: {shape: [6], norm: {of: v, axes: 1}}", "have the shape [4], not [6]"},
           {v + "  g: {shape: [6], norm: {of: v}}", "needs both of and axes"},
           {v + "  g: {shape: [6], norm: {of: u, axes: 0}}", "there is no tensor \"u\""},
           {v + "  g: {shape: [6], norm: {of: v, axes: 0}, seed: 2}",
            "those of the tensor that it names"},
           {"  g: {shape: [6], norm: {of: g, axes: []}}", "an init of its own"},
           {"  g: {shape: [], dtype: f16, norm: {axes: 0, of: {shape: 9, init: constant(6e4)}}}",
            "g: norm: at element 0 [], the result 180000 is too large for f16"},
           {"  w: {shape: 3, init: normal(std=1 / i)}", "which has 0 ranges"},
           {"  w{0..2}: {shape: 3, init: normal(std=1 - i)}", "but is -1 (for w2)"},
           {"  w: {shape: [1000000, 1000000], init: normal, parts: [{shape: [1000000], strides: "
            "[1000001], init: ones}, {slice: ':, :500000', init: zeros}]}",
            "part 2: it cuts the tensor into more than the limit"},
       }) {
    EXPECT_THAT(Complaint(tensors), HasSubstr(complaint));
  }
}

TEST(SquareSum, RoundsTheExactSumOnce) {
  std::mt19937 random(1);
  mpfr_t exact;
  mpfr_init2(exact, 700);
  for (int trial = 0; trial < 3000; ++trial) {
    // Powers of two make ties, which only a far smaller square can break.
    const uint32_t mantissa = trial % 2 == 0 ? 0x807FFFFF : 0;
    const uint32_t top = random() % 255;
    std::array<format::SquareSum, 2> halves;
    mpfr_set_zero(exact, 1);
    for (uint32_t left = random() % 12; left > 0; --left) {
      const uint32_t drop =
          std::array<uint32_t, 4>{0, 27, 27, static_cast<uint32_t>(random() % 99)}[random() % 4];
      const auto value = format::BitCast<float>(
          static_cast<uint32_t>((top - std::min(top, drop)) << 23 | (random() & mantissa)));
      halves[left % 2].Add(value);
      mpfr_add_d(exact, exact, double{value} * value, MPFR_RNDN);
    }
    halves[0].Add(halves[1]);
    ASSERT_EQ(halves[0].Norm(), std::sqrt(mpfr_get_d(exact, MPFR_RNDN))) << trial;
  }
  mpfr_clear(exact);
}

}  // namespace

}  // namespace sameseed::test
