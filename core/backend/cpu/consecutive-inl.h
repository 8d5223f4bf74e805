// Philox over consecutive blocks, where most of the work is. Only the lowest word of the counter
// differs between them, so much of the first three rounds is done once for all. Included once for
// each instruction set, after words-inl.h, and so without a guard.
#include <hwy/highway.h>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// What the first three rounds mix into the words that do differ.
struct EarlyRounds {
  EarlyRounds(const format::Sequence& sequence, uint64_t block) {
    using format::High;
    using format::Low;
    const uint32_t key0 = Low(sequence.seed);
    const uint32_t key1 = High(sequence.seed);
    const format::Product first =
        format::Multiply(Low(sequence.stream), format::kPhiloxMultiplier1);
    const format::Product second =
        format::Multiply(first.high ^ High(block) ^ key0, format::kPhiloxMultiplier0);
    round0_word2 = High(sequence.stream) ^ key1;
    round1_word0 = first.low ^ (key0 + format::kPhiloxKeyStep0);
    round1_word2 = second.high ^ (key1 + format::kPhiloxKeyStep1);
    round2_word2 = second.low ^ (key1 + 2 * format::kPhiloxKeyStep1);
  }

  uint32_t round0_word2;
  uint32_t round1_word0;
  uint32_t round1_word2;
  uint32_t round2_word2;
};

template <size_t kBytes>
HWY_INLINE void Prefetch(uintptr_t address) {
  HWY_UNROLL(8)
  for (size_t line = 0; line < kBytes; line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end of any object.
    __builtin_prefetch(reinterpret_cast<const void*>(address + line), 1);
  }
}

HWY_INLINE Philox::V All(uint32_t word) { return hn::Set(Philox::D(), word); }

#if HWY_TARGET == HWY_AVX2

// With only sixteen registers, it pays to give each block one 32-bit lane, not two. Gathering the
// products' high halves takes one shuffle if the middle two of each four lanes change places, so a
// round's words 0 and 2 are in the order of the next round's words 1 and 3.
HWY_INLINE Philox::V HighHalves(Philox::V words, uint32_t multiplier) {
  const __m256i factor = All(multiplier).raw;
  const __m256i even = _mm256_mul_epu32(words.raw, factor);
  const __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(words.raw, 32), factor);
  return {_mm256_castps_si256(
      _mm256_shuffle_ps(_mm256_castsi256_ps(even), _mm256_castsi256_ps(odd), 0xDD))};
}

HWY_INLINE Philox::V MiddlesSwapped(Philox::V words) {
  return {_mm256_shuffle_epi32(words.raw, 0xD8)};
}

HWY_INLINE void StoreEightBlocks(const Philox::V (&c)[4], uint32_t* out) {
  const Philox::D d;
  const Philox::D64 d64;
  const Philox::V second = MiddlesSwapped(c[1]);
  const Philox::V fourth = MiddlesSwapped(c[3]);
  const hn::Vec<Philox::D64> halves[2][2] = {
      {hn::BitCast(d64, hn::InterleaveLower(d, c[0], second)),
       hn::BitCast(d64, hn::InterleaveLower(d, c[2], fourth))},
      {hn::BitCast(d64, hn::InterleaveUpper(d, c[0], second)),
       hn::BitCast(d64, hn::InterleaveUpper(d, c[2], fourth))}};
  HWY_UNROLL(2)
  for (size_t i = 0; i < 2; ++i) {
    hn::StoreU(hn::BitCast(d, hn::InterleaveLower(d64, halves[i][0], halves[i][1])), d,
               out + 16 * i);
    hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(d64, halves[i][0], halves[i][1])), d,
               out + 16 * i + 8);
  }
}

inline void Words(const format::Sequence& sequence, uint64_t first_block, size_t blocks,
                  uint32_t* HWY_RESTRICT out, uintptr_t destination) {
  using V = Philox::V;
  constexpr uint32_t kM0 = format::kPhiloxMultiplier0;
  constexpr uint32_t kM1 = format::kPhiloxMultiplier1;
  const Philox philox(sequence);
  const EarlyRounds early(sequence, first_block);
  HWY_ALIGN constexpr uint32_t kOrder[8] = {0, 2, 4, 6, 1, 3, 5, 7};
  V numbers = hn::Add(hn::Load(Philox::D(), kOrder), All(format::Low(first_block)));
  V low = hn::Mul(numbers, All(kM0));
  for (size_t block = 0; block < blocks; block += 16) {
    V c[2][4];
    HWY_UNROLL(2)
    for (V(&words)[4] : c) {
      const V after_one = hn::Xor(HighHalves(numbers, kM0), All(early.round0_word2));
      const V first = hn::Xor(HighHalves(after_one, kM1), All(early.round1_word0));
      const V third = hn::Xor(low, All(early.round1_word2));
      words[0] = Philox::Mix(HighHalves(third, kM1), hn::Mul(after_one, All(kM1)), philox.key0(2));
      words[1] = hn::Mul(third, All(kM1));
      words[2] = hn::Xor(HighHalves(first, kM0), All(early.round2_word2));
      words[3] = hn::Mul(first, All(kM0));
      numbers = hn::Add(numbers, All(8));
      low = hn::Add(low, All(8 * kM0));
    }
    HWY_UNROLL(7)
    for (int round = 3; round < format::kPhiloxRounds; ++round) {
      HWY_UNROLL(2)
      for (V(&words)[4] : c) {
        const V first = Philox::Mix(HighHalves(words[2], kM1), words[1], philox.key0(round));
        const V third = Philox::Mix(HighHalves(words[0], kM0), words[3], philox.key1(round));
        words[1] = hn::Mul(words[2], All(kM1));
        words[3] = hn::Mul(words[0], All(kM0));
        words[0] = first;
        words[2] = third;
      }
    }
    Prefetch<256>(destination + 16 * block);
    StoreEightBlocks(c[0], out + 4 * block);
    StoreEightBlocks(c[1], out + 4 * block + 32);
  }
}

#else

HWY_INLINE Philox::V WideProduct(Philox::V words, uint32_t multiplier) {
  return hn::BitCast(Philox::D(), hn::MulEven(words, All(multiplier)));
}

inline void Words(const format::Sequence& sequence, uint64_t first_block, size_t blocks,
                  uint32_t* HWY_RESTRICT out, uintptr_t destination) {
  using V = Philox::V;
  constexpr uint32_t kM0 = format::kPhiloxMultiplier0;
  constexpr uint32_t kM1 = format::kPhiloxMultiplier1;
  const Philox philox(sequence);
  const EarlyRounds early(sequence, first_block);
  HWY_ALIGN uint32_t order[2 * Philox::kBlocks];
  for (size_t i = 0; i < 2 * Philox::kBlocks; ++i) order[i] = Philox::BlockOfLane(i / 2);
  V numbers = hn::Add(hn::Load(Philox::D(), order), All(format::Low(first_block)));
  for (size_t block = 0; block < blocks; block += Philox::kWays * Philox::kBlocks) {
    V c[Philox::kWays][4];
    HWY_UNROLL(4)
    for (V(&words)[4] : c) {
      const V first = WideProduct(numbers, kM0);
      const V second = WideProduct(hn::Xor(hn::Shuffle2301(first), All(early.round0_word2)), kM1);
      words[1] = WideProduct(hn::Xor(first, All(early.round1_word2)), kM1);
      words[3] = WideProduct(hn::Xor(hn::Shuffle2301(second), All(early.round1_word0)), kM0);
      words[0] = Philox::Mix(hn::Shuffle2301(words[1]), second, philox.key0(2));
      words[2] = hn::Xor(hn::Shuffle2301(words[3]), All(early.round2_word2));
      numbers = hn::Add(numbers, All(Philox::kBlocks));
    }
    HWY_UNROLL(7)
    for (int round = 3; round < format::kPhiloxRounds; ++round) {
      HWY_UNROLL(4)
      for (V(&words)[4] : c) philox.Round(round, words);
    }
    Prefetch<16 * Philox::kWays * Philox::kBlocks>(destination + 16 * block);
    Philox::StoreBlocks(c, out + 4 * block);
  }
}

#endif

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
