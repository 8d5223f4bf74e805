// Every word through every distribution on every CPU target, which must give one checksum. Also
// checks the error bounds and monotonicity for every word, and the table's for every probability.
#include "tests/support/sweep.h"

#include <cmath>
#include <cstdio>

#include "core/base/mutex.h"
#include "core/base/text.h"

namespace sameseed::test {
namespace {

double Cdf(double z) { return 0.5 * std::erfc(-z / std::sqrt(2.0)); }

// How far z is from the true quantile of `word` within [low, high], over max(1, |z|).
double Error(double z, uint32_t word, double low, double high) {
  const double u = (word + 0.5) * 0x1p-32;
  const double mass = Cdf(high) - Cdf(low);
  const double miss =
      z < 0 ? Cdf(z) - (Cdf(low) + u * mass) : Cdf(-z) - (Cdf(-high) + (1 - u) * mass);
  return std::abs(miss) * std::sqrt(2 * M_PI) * std::exp(z * z / 2) / std::max(1.0, std::abs(z));
}

bool CheckEveryWord(const SweptDistribution& swept) {
  const format::Distribution& d = swept.distribution;
  const bool normal = d.kind == format::Distribution::kNormal;
  absl::Mutex mutex;
  double worst = 0;
  bool monotonic = true;
  const auto inspect = [&](uint32_t first, const float* z) {
    double error = 0;
    bool rising = first == 0 || ValueOf(format::kQuantileTable, d, first - 1) <= z[0];
    for (uint32_t i = 0; i < kSweepBlock; ++i) {
      rising &= i == 0 || z[i - 1] <= z[i];
      // The true quantile rises, so within a run of equal values the error peaks at an end.
      const bool inside = i > 0 && i + 1 < kSweepBlock && z[i - 1] == z[i + 1];
      if (inside || d.kind == format::Distribution::kUniform) continue;
      error = std::max(error, Error(z[i], first + i, normal ? -99 : d.low, normal ? 99 : d.high));
    }
    const MutexLock lock(mutex);
    worst = std::max(worst, error);
    monotonic &= rising;
  };
  const std::vector<const CpuKernels*> targets = AvailableKernels();
  const uint64_t expected = Sweep(d, ValuesFrom(*targets[0]), inspect);
  bool ok = monotonic && worst <= (normal ? 3e-7 : 1e-6);
  std::printf("%s: crc64 %s, worst error %.3g, %s\n", swept.init.c_str(),
              FormatCrc(expected).c_str(), worst, monotonic ? "monotonic" : "NOT MONOTONIC");
  for (size_t i = 1; i < targets.size(); ++i) {
    const bool same = Sweep(d, ValuesFrom(*targets[i]), nullptr) == expected;
    std::printf("  %s %s %s\n", std::string(targets[i]->target).c_str(),
                same ? "equals" : "DIFFERS FROM", std::string(targets[0]->target).c_str());
    ok &= same;
  }
  return ok;
}

bool TableIsMonotonic() {
  float before = 0;
  for (uint32_t depth = 0; depth < uint32_t{format::kQuantileRows} << 23; ++depth) {
    const float z =
        TailQuantile(format::kQuantileTable, format::BitCast<float>(format::kHalfBits - depth));
    if (z < before) return false;
    before = z;
  }
  return true;
}

}  // namespace
}  // namespace sameseed::test

int main() {
  int passed = 0;
  int failed = 0;
  for (const auto& swept : sameseed::test::SweptDistributions()) {
    ++(sameseed::test::CheckEveryWord(swept) ? passed : failed);
  }
  ++(sameseed::test::TableIsMonotonic() ? passed : failed);
  std::printf("sweep: %d passed, %d failed\n", passed, failed);
  return failed == 0 ? 0 : 1;
}
