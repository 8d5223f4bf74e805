#include "core/backend/raw_crc.h"

#include <isa-l/crc64.h>

#include "core/format/crc64.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace sameseed {
namespace {

uint64_t LibraryCrc(uint64_t before, const uint8_t* bytes, uint64_t size) {
  return ~crc64_ecma_refl(~before, bytes, size);
}

#if defined(__x86_64__)
// ISA-L multiplies 128 or 512 bits at a time. Processors that can do 256 but not 512, such as Zen 3
// and Alder Lake, go twice as fast if the message is first folded here into its last whole stride.
constexpr uint64_t kWays = 4;
constexpr uint64_t kStride = kWays * sizeof(__m256i);

bool FoldingPays() {
  static const bool kPays = __builtin_cpu_supports("avx2") &&
                            __builtin_cpu_supports("vpclmulqdq") &&
                            !__builtin_cpu_supports("avx512f");
  return kPays;
}

// The factor that moves 64 bits on by `bytes`. A reflected product gains an x, so this lacks one.
int64_t Factor(uint64_t bytes) {
  uint64_t power = format::kCrcOne;
  for (uint64_t bit = 1; bit < 8 * bytes; ++bit) power = format::CrcTimesX(power);
  return static_cast<int64_t>(power);
}

// `size` is a positive multiple of kStride.
__attribute__((target("avx2,vpclmulqdq"))) uint64_t FoldedCrc(uint64_t before, const uint8_t* bytes,
                                                              uint64_t size) {
  static const int64_t kEarlier = Factor(kStride + 8);
  static const int64_t kLater = Factor(kStride);
  const __m256i factors = _mm256_setr_epi64x(kEarlier, kLater, kEarlier, kLater);
  const auto* next = reinterpret_cast<const __m256i_u*>(bytes);
  __m256i sums[kWays];
#pragma GCC unroll 4
  for (__m256i& sum : sums) sum = _mm256_loadu_si256(next++);
  sums[0] ^= _mm256_setr_epi64x(static_cast<int64_t>(before), 0, 0, 0);
  for (uint64_t done = kStride; done < size; done += kStride) {
#pragma GCC unroll 4
    for (__m256i& sum : sums) {
      sum = _mm256_clmulepi64_epi128(sum, factors, 0x00) ^
            _mm256_clmulepi64_epi128(sum, factors, 0x11) ^ _mm256_loadu_si256(next++);
    }
  }
  const __m256i folded[kWays] = {sums[0], sums[1], sums[2], sums[3]};
  _mm256_zeroupper();  // ISA-L's 128-bit code may be SSE, which dirty upper halves slow down.
  return LibraryCrc(0, reinterpret_cast<const uint8_t*>(folded), kStride);
}
#endif

}  // namespace

uint64_t RawCrc(uint64_t before, const uint8_t* bytes, uint64_t size) {
#if defined(__x86_64__)
  if (size >= 4 * kStride && FoldingPays()) {
    const uint64_t whole = size - size % kStride;
    before = FoldedCrc(before, bytes, whole);
    bytes += whole;
    size -= whole;
  }
#endif
  return size == 0 ? before : LibraryCrc(before, bytes, size);
}

}  // namespace sameseed
