// All 2^32 words through a distribution.
#ifndef SAMESEED_TESTS_SUPPORT_SWEEP_H_
#define SAMESEED_TESTS_SUPPORT_SWEEP_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/backend/cpu/kernels.h"
#include "core/format/distribution.h"

namespace sameseed::test {

inline constexpr uint32_t kSweepBlock = 1 << 20;

struct SweptDistribution {
  std::string init;
  format::Distribution distribution;
};

std::vector<SweptDistribution> SweptDistributions();

// Writes the values of kSweepBlock consecutive words. Must be thread-safe.
using BlockOfValues =
    std::function<void(const format::Distribution&, uint32_t first_word, float* out)>;

BlockOfValues ValuesFrom(const CpuKernels& kernels);

// The CRC of all the values in order of word. `inspect` may be empty; it sees blocks in any order.
uint64_t Sweep(const format::Distribution& distribution, const BlockOfValues& values,
               const std::function<void(uint32_t first_word, const float*)>& inspect);

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_SWEEP_H_
