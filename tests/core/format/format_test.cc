// core/format against independent oracles: Random123, MPFR and liblzma.
#include <gtest/gtest.h>
#include <lzma.h>
#include <mpfr.h>

#include <random>

#if __has_include(<Random123/philox.h>)
#include <Random123/philox.h>
#endif

#include "core/engine/known_answers.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

using format::kQuantileTable;

class Exact {
 public:
  explicit Exact(double value) {
    mpfr_init2(value_, 200);
    mpfr_set_d(value_, value, MPFR_RNDN);
  }
  Exact(const Exact&) = delete;
  ~Exact() { mpfr_clear(value_); }

  Exact& Apply(int (*function)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t)) {
    function(value_, value_, MPFR_RNDN);
    return *this;
  }

  Exact& NormalCdf() {
    Exact root(2);
    mpfr_div(value_, value_, root.Apply(mpfr_sqrt).value_, MPFR_RNDN);
    Apply(mpfr_neg).Apply(mpfr_erfc);
    mpfr_div_ui(value_, value_, 2, MPFR_RNDN);
    return *this;
  }

  long double Get() const { return mpfr_get_ld(value_, MPFR_RNDN); }

 private:
  mpfr_t value_;
};

long double Cdf(double z) { return Exact(z).NormalCdf().Get(); }

// Whether the true quantile of `word` within [low, high] is within `bound` of z.
bool IsNearQuantile(double z, uint32_t word, double low, double high, double bound) {
  const long double u = (word + 0.5L) / 0x1p32L;
  if (z > 0) return IsNearQuantile(-z, ~word, -high, -low, bound);  // Keeps tail precision.
  const long double p = Cdf(low) + u * (Cdf(high) - Cdf(low));
  const double slack = bound * std::max(1.0, -z);
  return Cdf(z - slack) <= p && p <= Cdf(z + slack);
}

// Spread over every octave of both tails.
std::vector<uint32_t> TestWords(int each) {
  std::mt19937 random(1);
  std::vector<uint32_t> words = {0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF};
  for (int i = 0; i < 32 * each; ++i) words.push_back((random() >> (i % 32)) ^ (0 - random() % 2));
  return words;
}

TEST(Words, EqualRandom123) {
#if !__has_include(<Random123/philox.h>)
  GTEST_SKIP() << "Random123 is not installed";
#else
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const format::Sequence s = {random(), random(),
                                i % 2 == 0 ? random() : UINT64_MAX - random() % 9};
    const uint64_t index = random() >> (4 + random() % 60);
    const unsigned __int128 position = static_cast<unsigned __int128>(s.offset) + index;
    const auto block = static_cast<uint64_t>(position / 4);
    using format::High, format::Low;
    const philox4x32_ctr_t expected =
        philox4x32_R(10, {{Low(block), High(block), Low(s.stream), High(s.stream)}},
                     {{Low(s.seed), High(s.seed)}});
    ASSERT_EQ(WordAt(s, index), expected.v[position % 4]);
  }
#endif
}

TEST(Words, AreThoseOfCurand) {
  const auto first = [](format::Sequence s) {
    return std::vector<uint32_t>{WordAt(s, 0), WordAt(s, 1), WordAt(s, 2), WordAt(s, 5)};
  };
  using Words = std::vector<uint32_t>;
  EXPECT_EQ(first({42, 0, 0}), (Words{0x9ceaf053, 0x77f5493b, 0x12bf50ad, 0x53ba6cfd}));
  EXPECT_EQ(first({42, StreamOf("transformer.wte.weight"), 0}),
            (Words{0xdd1fa3a2, 0xe290501a, 0xa209c7d8, 0xb0582988}));
  EXPECT_EQ(first({7, 0, (1ULL << 34) - 2}),
            (Words{0x0bd28410, 0x60baeeec, 0x2ec4f55d, 0x807a6601}));
  EXPECT_EQ(first({UINT64_MAX, UINT64_MAX, UINT64_MAX}),
            (Words{0x411fcefd, 0xc6c2f643, 0x593202a0, 0xfd61fbd9}));
}

TEST(Normal, IsWithinItsBoundAndSymmetric) {
  for (const uint32_t word : TestWords(40)) {
    const float z = StandardNormal(kQuantileTable, word);
    ASSERT_TRUE(IsNearQuantile(z, word, -format::kInfinity, format::kInfinity, 3e-7)) << word;
    ASSERT_EQ(z, -StandardNormal(kQuantileTable, ~word));
  }
}

TEST(TruncatedNormal, IsWithinItsBoundInEveryKindOfWindow) {
  const double inf = format::kInfinity;
  for (const auto& [low, high] : std::vector<std::pair<double, double>>{{-2, 2},
                                                                        {0, inf},
                                                                        {-inf, -10},
                                                                        {10, inf},
                                                                        {5.5, 30},
                                                                        {-1, 3},
                                                                        {0.3, 0.301},
                                                                        {9.99, 9.991}}) {
    TensorSpec spec;
    spec.init = init::TruncatedNormal{0, 1, low, high};
    const format::Distribution d = DistributionOf(spec);
    for (const uint32_t word : TestWords(4)) {
      const float z = ValueOf(kQuantileTable, d, word);
      ASSERT_TRUE(z >= low && z <= high && IsNearQuantile(z, word, low, high, 1e-6))
          << low << " " << high << " " << word;
    }
  }
}

TEST(Uniform, NeverReachesItsUpperBound) {
  for (const auto& [low, high] : std::vector<std::pair<double, double>>{
           {0, 1}, {1, 1.0000003}, {-0.1, 0.1}, {-1, 0}, {16777215, 16777216}}) {
    TensorSpec spec;
    spec.init = init::Uniform{low, high};
    const format::Distribution d = DistributionOf(spec);
    EXPECT_GE(ValueOf(kQuantileTable, d, 0), low);
    EXPECT_LT(ValueOf(kQuantileTable, d, UINT32_MAX), high);
  }
}

TEST(Elementary, IsWithinTwoUnitsInTheLastPlace) {
  std::mt19937_64 random(2);
  const auto near = [](double ours, long double exact) {
    return std::abs(ours - exact) <= 2 * std::ldexp(1.0L, std::ilogb(exact) - 52);
  };
  for (int i = 0; i < 5000; ++i) {
    const double x = std::uniform_real_distribution(-700.0, 700.0)(random) / std::ldexp(1, i % 40);
    ASSERT_TRUE(near(format::Exp(x), Exact(x).Apply(mpfr_exp).Get())) << x;
    ASSERT_TRUE(near(format::Expm1(x), Exact(x).Apply(mpfr_expm1).Get())) << x;
    const double y = std::exp(x);
    ASSERT_TRUE(y == 1 || near(format::Log(y), Exact(y).Apply(mpfr_log).Get())) << y;
  }
  EXPECT_EQ(format::Log(1), 0);
  EXPECT_EQ(format::Exp(0), 1);
  EXPECT_EQ(format::Exp(-745), 0x1p-1074);
  EXPECT_EQ(format::Exp(709.9), format::kInfinity);
}

TEST(Elementary, NormalCdfIsAccurateFarIntoTheTail) {
  for (int i = -1500; i < 900; i += 3) {
    const double x = i / 100.0;
    ASSERT_NEAR(format::NormalCdf(x) / Cdf(x), 1, 1e-13) << x;
  }
}

TEST(Crc, IsLiblzmasAtEveryLengthAndAlignment) {
  std::mt19937_64 random(3);
  std::string bytes(2100, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (size_t size = 0; size < 2048; ++size) {
    const char* start = &bytes[random() % 33];
    const uint64_t before = random();
    ASSERT_EQ(Crc64({start, size}, before),
              lzma_crc64(reinterpret_cast<const uint8_t*>(start), size, before))
        << size;
  }
}

TEST(Crc, SharesFollowTheirDefinition) {
  const std::vector<Task> tasks = Tasks(Spec("normal", {9, 11}, Dtype::kF16), "2:7,3:5");
  const reference::Bytes whole = reference::BytesOf(Tasks(Spec("normal", {9, 11}, Dtype::kF16))[0]);
  reference::Bytes placed(whole.size());
  for (uint64_t i = 0; i < 10; ++i) {
    const uint64_t at =
        2 * reference::IndexOf({9, 11}, reference::CoordinatesOf(tasks[0].slice, i));
    std::copy_n(&whole[at], 2, &placed[at]);
  }
  EXPECT_EQ(Must(Make(*CpuEngine(), tasks)).checksums[0].share,
            ~lzma_crc64(placed.data(), placed.size(), UINT64_MAX));
}

TEST(KnownAnswers, AreThoseOfTheReference) {
  const std::vector<KnownAnswer> answers = Must(ParseKnownAnswers(KnownAnswersText()));
  ASSERT_GT(answers.size(), 80);
  for (const KnownAnswer& answer : answers) {
    std::vector<Checksum> expected;
    expected.reserve(answer.tasks.size());
    for (const Task& task : answer.tasks) {
      expected.push_back(reference::ChecksumOf(task.region, reference::BytesOf(task)));
    }
    EXPECT_TRUE(answer.checksums == expected) << answer.line;
  }
}

}  // namespace
}  // namespace sameseed::test
