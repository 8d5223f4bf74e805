// Inputs that other libraries' initializers have got wrong, and the fit of each distribution.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

double Mean(const std::vector<double>& v) {
  return std::accumulate(v.begin(), v.end(), 0.0) / static_cast<double>(v.size());
}

double MeanProduct(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / static_cast<double>(a.size());
}

double Amax(const std::vector<double>& v) {
  return std::max(-*std::min_element(v.begin(), v.end()), *std::max_element(v.begin(), v.end()));
}

double Cdf(double z) { return 0.5 * std::erfc(-z / std::sqrt(2.0)); }

std::vector<double> NormalsAt(format::Sequence sequence) {
  TensorSpec spec = Spec("normal", {250000});
  spec.sequence = sequence;
  return Decoded(Tasks(spec));
}

TEST(Cases, TorchTruncNormalDoesNotPileUpAtItsBounds) {
  EXPECT_LT(Amax(Decoded(Tasks(Spec("trunc_normal(std=0.02)", {10, 500}, Dtype::kBf16)))), 0.127);
}

TEST(Cases, AWindowFarInTheTailHasTheRightMean) {
  const std::vector<double> v = Decoded(Tasks(Spec("truncated_normal(0, 1, 5.5, 1e6)", {200000})));
  EXPECT_GE(*std::min_element(v.begin(), v.end()), 5.5);
  EXPECT_LT(Amax(v), 9);
  EXPECT_NEAR(Mean(v), 5.671, 0.002);
}

TEST(Cases, TheTwoTruncatedNormalsCutInDifferentPlaces) {
  EXPECT_LE(Amax(Decoded(Tasks(Spec("truncated_normal(std=0.02)", {100000})))), 0.04);
  EXPECT_GT(Amax(Decoded(Tasks(Spec("trunc_normal(std=0.02)", {100000})))), 0.07);
}

TEST(Cases, Bf16HasRealTails) {
  const std::vector<double> v = Decoded(Tasks(Spec("normal", {1000000}, Dtype::kBf16)));
  EXPECT_NEAR(std::count_if(v.begin(), v.end(), [](double x) { return x < -3.5; }), 230, 60);
}

TEST(Cases, TheExtremeWordsAreFinite) {
  const float z = StandardNormal(format::kQuantileTable, UINT32_MAX);
  EXPECT_NEAR(z, 6.338, 0.0005);
  EXPECT_EQ(StandardNormal(format::kQuantileTable, 0), -z);
  EXPECT_EQ(Widen(format::kF16, RoundTo(format::kF16, z)), 6.33984375);
}

TEST(Cases, NeighbouringNamesSeedsAndOffsetsAreUncorrelated) {
  const double five_sigma = 5 / std::sqrt(250000);
  EXPECT_NEAR(MeanProduct(NormalsAt({1, StreamOf("experts.0.w"), 0}),
                          NormalsAt({1, StreamOf("experts.1.w"), 0})),
              0, five_sigma);
  EXPECT_NEAR(MeanProduct(NormalsAt({5, 0, 1}), NormalsAt({6, 0, 0})), 0, five_sigma);
  EXPECT_NEAR(MeanProduct(NormalsAt({1, 0, 0}), NormalsAt({1 + (1ULL << 40), 0, 0})), 0,
              five_sigma);
}

TEST(Cases, SizesRoundAChunkAreTheSameOnAnyThreadCount) {
  for (const Shape& shape : {Shape{512, 512}, Shape{262143}, Shape{262145}}) {
    const std::vector<Task> tasks = Tasks(Spec("normal", shape));
    const reference::Bytes expected = reference::BytesOf(tasks[0]);
    for (const int threads : {1, 2, 5})
      EXPECT_TRUE(Must(Make(*CpuEngine(threads), tasks)).bytes[0] == expected);
  }
}

TEST(Cases, TheLastChunkDoesNotOverflowNearPowersOfTwo) {
  for (const uint64_t size :
       {(1ULL << 31) - 1, (1ULL << 31) + 1, (1ULL << 32) - 1, (1ULL << 32) + 1}) {
    std::vector<Task> tasks = Tasks(Spec("normal", {size}));
    tasks[0].range.begin = size - 300000;
    const Task slice = Tasks(Spec("normal", {size}), std::to_string(size - 300000) + ":")[0];
    const Made made = Must(Make(*CpuEngine(), tasks));
    EXPECT_TRUE(made.bytes[0] == reference::BytesOf(slice));
    EXPECT_TRUE(made.checksums[0] == reference::ChecksumOf(slice.region, made.bytes[0]));
  }
}

TEST(Cases, FansComeFromTheNamedAxesOfTheWholeShape) {
  const std::vector<double> kaiming =
      Decoded(Tasks(Spec("kaiming_normal(in_axis=0, out_axis=1)", {1024, 16})));
  EXPECT_NEAR(std::sqrt(MeanProduct(kaiming, kaiming)), 0.0442, 0.001);
  const std::vector<double> shard = Decoded(Tasks(Spec("lecun_normal", {256, 1024}), ":,256:512"));
  EXPECT_NEAR(std::sqrt(MeanProduct(shard, shard)), 1.0 / 32, 0.0004);
}

TEST(Cases, FiveRowsOverFourRanksLeaveOneEmpty) {
  std::vector<uint64_t> rows;
  for (uint64_t rank = 0; rank < 4; ++rank) rows.push_back(Shard{rank, 4}.Of({5, 3})[0].size());
  EXPECT_EQ(rows, (std::vector<uint64_t>{2, 2, 1, 0}));
}

TEST(Cases, EmptyAndScalarShapesWork) {
  EXPECT_EQ(Decoded(Tasks(Spec("normal", {}))).size(), 1);
  for (const char* init :
       {"kaiming_uniform", "xavier_normal", "glorot_normal", "orthogonal", "eye", "ones"}) {
    EXPECT_TRUE(Decoded(Tasks(Spec(init, {0, 1}))).empty());
    EXPECT_TRUE(Decoded(Tasks(Spec(init, {4, 0}))).empty());
  }
}

TEST(Cases, Fp8Saturates) {
  const auto tasks = Tasks(Spec("literal([464, 465, 1000, -1000])", {4}, Dtype::kF8E4m3fn));
  EXPECT_EQ(Must(Make(*CpuEngine(), tasks)).bytes[0], (reference::Bytes{0x7E, 0x7E, 0x7E, 0xFE}));
}

TEST(Cases, ScaledZerosHaveAFiniteScale) {
  TensorSpec spec = Spec("zeros", {2, 2}, Dtype::kF8E4m3fn);
  spec.scaling = Scaling::kTensor;
  const Made made = Must(Make(*CpuEngine(), Tasks(spec)));
  EXPECT_EQ(made.bytes[0], reference::Bytes(4));
  EXPECT_FLOAT_EQ(DecodeElement(Dtype::kF32, made.bytes[1].data()), 1e-12 / 448);
}

// Kolmogorov-Smirnov at the 0.1% level, and the count in each tail within 4 standard deviations.
TEST(Fit, EachDistributionFollowsItsCdf) {
  constexpr double kCount = 400000;
  const std::vector<std::pair<const char*, std::function<double(double)>>> distributions = {
      {"uniform(-2, 6)", [](double x) { return (x + 2) / 8; }},
      {"normal(3, 0.5)", [](double x) { return Cdf((x - 3) * 2); }},
      {"truncated_normal(0, 1, -1, 3)",
       [](double x) { return (Cdf(x) - Cdf(-1)) / (Cdf(3) - Cdf(-1)); }},
      {"truncated_normal(low=7)", [](double x) { return 1 - Cdf(-x) / Cdf(-7); }}};
  for (const auto& [init, cdf] : distributions) {
    std::vector<double> v = Decoded(Tasks(Spec(init, {static_cast<uint64_t>(kCount)})));
    std::sort(v.begin(), v.end());
    double distance = 0;
    std::array<int, 2> tails = {};
    for (size_t i = 0; i < v.size(); ++i) {
      const double p = cdf(v[i]);
      distance = std::max(distance, std::abs(p - (static_cast<double>(i) + 0.5) / kCount));
      if (std::min(p, 1 - p) < 2.5e-4) ++tails[p < 0.5 ? 0 : 1];
    }
    EXPECT_LT(distance, 1.95 / std::sqrt(kCount)) << init;
    for (const int tail : tails) EXPECT_NEAR(tail, 100, 40) << init;
  }
}

}  // namespace
}  // namespace sameseed::test
