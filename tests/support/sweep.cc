#include "tests/support/sweep.h"

#include <numeric>

#include "tests/support/requests.h"

namespace sameseed::test {

std::vector<SweptDistribution> SweptDistributions() {
  std::vector<SweptDistribution> all;
  for (const char* init : {"normal", "uniform(-0.1, 0.3)", "truncated_normal(0, 1, -1, 3)"}) {
    all.push_back({init, DistributionOf(Spec(init, {1}))});
  }
  return all;
}

BlockOfValues ValuesFrom(const CpuKernels& kernels) {
  return [&kernels](const format::Distribution& distribution, uint32_t first_word, float* out) {
    thread_local std::vector<uint32_t> words(kSweepBlock);
    std::iota(words.begin(), words.end(), first_word);
    kernels.values(distribution, words.data(), words.size(), out);
  };
}

uint64_t Sweep(const format::Distribution& distribution, const BlockOfValues& values,
               const std::function<void(uint32_t, const float*)>& inspect) {
  constexpr uint64_t kBlockBytes = kSweepBlock * sizeof(float);
  std::vector<uint64_t> crcs((uint64_t{1} << 32) / kSweepBlock);
  const auto sweep_block = [&](size_t block) {
    thread_local std::vector<float> out(kSweepBlock);
    values(distribution, block * kSweepBlock, out.data());
    crcs[block] = Crc64({reinterpret_cast<const char*>(out.data()), kBlockBytes});
    if (inspect) inspect(block * kSweepBlock, out.data());
    return absl::OkStatus();
  };
  ThreadTeam(DefaultThreads()).ForEach(crcs.size(), sweep_block).IgnoreError();
  uint64_t crc = 0;
  for (const uint64_t next : crcs) crc = format::CrcShift(CrcPowers(), crc, kBlockBytes) ^ next;
  return crc;
}

}  // namespace sameseed::test
