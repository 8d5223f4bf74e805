// Philox over consecutive blocks, where most of the work is. Only the lowest word of the counter
// differs between them, so much of the first three rounds is done once for all. Included once for
// each instruction set, after words-inl.h, and so without a guard.
#include <hwy/highway.h>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr uint32_t kM0 = format::kPhiloxMultiplier0;
constexpr uint32_t kM1 = format::kPhiloxMultiplier1;

// Every round's keys, and what the first three rounds mix into the words that do differ.
struct RoundConstants {
  RoundConstants(const format::Sequence& sequence, uint64_t block) {
    using format::High;
    using format::Low;
    for (uint32_t round = 0; round < format::kPhiloxRounds; ++round) {
      key0[round] = Low(sequence.seed) + round * format::kPhiloxKeyStep0;
      key1[round] = High(sequence.seed) + round * format::kPhiloxKeyStep1;
    }
    const format::Product first = format::Multiply(Low(sequence.stream), kM1);
    const format::Product second = format::Multiply(first.high ^ High(block) ^ key0[0], kM0);
    round0_word2 = High(sequence.stream) ^ key1[0];
    round1_word0 = first.low ^ key0[1];
    round1_word2 = second.high ^ key1[1];
    round2_word2 = second.low ^ key1[2];
  }

  uint32_t key0[format::kPhiloxRounds];
  uint32_t key1[format::kPhiloxRounds];
  uint32_t round0_word2;
  uint32_t round1_word0;
  uint32_t round1_word2;
  uint32_t round2_word2;
};

template <size_t kBytes>
HWY_INLINE void Prefetch(uintptr_t address) {
  HWY_UNROLL(12)
  for (size_t line = 0; line < kBytes; line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end of any object.
    __builtin_prefetch(reinterpret_cast<const void*>(address + line), 1);
  }
}

HWY_INLINE Philox::V All(uint32_t word) { return hn::Set(Philox::D(), word); }

#if HWY_TARGET == HWY_AVX3

// As in Philox, each block has a 64-bit lane. Six vectors of them hide the multiplier's latency,
// and fit in the registers because the keys are broadcast from memory as they are used.
constexpr size_t kWordWays = 6;

HWY_INLINE Philox::V WideProduct(Philox::V words, uint32_t multiplier) {
  return hn::BitCast(Philox::D(), hn::MulEven(words, All(multiplier)));
}

// Two words of each block, from the last round. The swapped product already has the second in its
// odd lanes, so only the even ones are mixed.
HWY_INLINE hn::Vec<Philox::D64> LastPair(Philox::V product, Philox::V word, uint32_t key) {
  constexpr int kXorOfAll = 0x96;
  return {_mm512_mask_ternarylogic_epi32(hn::Shuffle2301(product).raw, 0x5555, word.raw,
                                         All(key).raw, kXorOfAll)};
}

template <size_t kWays>
HWY_INLINE void StoreBlocks(const RoundConstants& fixed, Philox::V& numbers, uint32_t* out,
                            uintptr_t destination) {
  using V = Philox::V;
  asm("" : : "r"(&fixed) : "memory");  // Or the keys would be loaded once, into registers.
  V c[kWays][4];
  HWY_UNROLL(6)
  for (V(&words)[4] : c) {
    const V first = WideProduct(numbers, kM0);
    const V second = WideProduct(hn::Xor(hn::Shuffle2301(first), All(fixed.round0_word2)), kM1);
    words[1] = WideProduct(hn::Xor(first, All(fixed.round1_word2)), kM1);
    words[3] = WideProduct(hn::Xor(hn::Shuffle2301(second), All(fixed.round1_word0)), kM0);
    words[0] = hn::Xor3(hn::Shuffle2301(words[1]), second, All(fixed.key0[2]));
    words[2] = hn::Xor(hn::Shuffle2301(words[3]), All(fixed.round2_word2));
    numbers = hn::Add(numbers, All(Philox::kBlocks));
  }
  constexpr int kLast = format::kPhiloxRounds - 1;
  HWY_UNROLL(6)
  for (int round = 3; round < kLast; ++round) {
    HWY_UNROLL(6)
    for (V(&words)[4] : c) Philox::Round(All(fixed.key0[round]), All(fixed.key1[round]), words);
  }
  HWY_UNROLL(6)
  for (V(&words)[4] : c) {
    Philox::StorePairs(LastPair(WideProduct(words[2], kM1), words[1], fixed.key0[kLast]),
                       LastPair(WideProduct(words[0], kM0), words[3], fixed.key1[kLast]), out);
    out += 4 * Philox::kBlocks;
  }
  Prefetch<16 * kWays * Philox::kBlocks>(destination);
}

inline void Words(const format::Sequence& sequence, uint64_t first_block, size_t blocks,
                  uint32_t* out, uintptr_t destination) {
  const RoundConstants fixed(sequence, first_block);
  HWY_ALIGN uint32_t order[2 * Philox::kBlocks];
  for (size_t i = 0; i < 2 * Philox::kBlocks; ++i) order[i] = Philox::BlockOfLane(i / 2);
  Philox::V numbers = hn::Add(hn::Load(Philox::D(), order), All(format::Low(first_block)));
  size_t block = 0;
  for (; block + kWordWays * Philox::kBlocks <= blocks; block += kWordWays * Philox::kBlocks) {
    StoreBlocks<kWordWays>(fixed, numbers, out + 4 * block, destination + 16 * block);
  }
  for (; block < blocks; block += 2 * Philox::kBlocks) {
    StoreBlocks<2>(fixed, numbers, out + 4 * block, destination + 16 * block);
  }
}

#else

// With few registers, or narrow ones, it pays to give each block one 32-bit lane, not two.
struct Products {
  Philox::V low;
  Philox::V high;
};

#if HWY_TARGET == HWY_AVX2

constexpr size_t kWordWays = 2;
HWY_ALIGN constexpr uint32_t kBlockOfLane[] = {0, 2, 4, 6, 1, 3, 5, 7};

// Gathering the high halves takes one shuffle if the middle two of each four lanes change places,
// so a round's words 0 and 2 are in the order of the next round's words 1 and 3.
HWY_INLINE Products Multiply(Philox::V words, uint32_t multiplier) {
  const __m256i factor = All(multiplier).raw;
  const __m256i even = _mm256_mul_epu32(words.raw, factor);
  const __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(words.raw, 32), factor);
  return {hn::Mul(words, All(multiplier)),
          {_mm256_castps_si256(
              _mm256_shuffle_ps(_mm256_castsi256_ps(even), _mm256_castsi256_ps(odd), 0xDD))}};
}

HWY_INLINE Philox::V MiddlesSwapped(Philox::V words) {
  return {_mm256_shuffle_epi32(words.raw, 0xD8)};
}

HWY_INLINE void StoreBlocks(const Philox::V (&c)[4], uint32_t* out) {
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

#else

constexpr size_t kWordWays = 2;
HWY_ALIGN constexpr uint32_t kBlockOfLane[] = {0, 1, 2, 3};

// Highway has no multiplication that widens a whole vector.
HWY_INLINE Products Multiply(Philox::V words, uint32_t multiplier) {
  const uint32x4_t factor = All(multiplier).raw;
  const uint32x4_t first =
      vreinterpretq_u32_u64(vmull_u32(vget_low_u32(words.raw), vget_low_u32(factor)));
  const uint32x4_t second = vreinterpretq_u32_u64(vmull_high_u32(words.raw, factor));
  return {Philox::V(vuzp1q_u32(first, second)), Philox::V(vuzp2q_u32(first, second))};
}

HWY_INLINE void StoreBlocks(const Philox::V (&c)[4], uint32_t* out) {
  hn::StoreInterleaved4(c[0], c[1], c[2], c[3], Philox::D(), out);
}

#endif

inline void Words(const format::Sequence& sequence, uint64_t first_block, size_t blocks,
                  uint32_t* HWY_RESTRICT out, uintptr_t destination) {
  using V = Philox::V;
  constexpr size_t kBlocks = hn::MaxLanes(Philox::D());
  const RoundConstants fixed(sequence, first_block);
  V numbers = hn::Add(hn::Load(Philox::D(), kBlockOfLane), All(format::Low(first_block)));
  V low = hn::Mul(numbers, All(kM0));
  for (size_t block = 0; block < blocks; block += kWordWays * kBlocks) {
    V c[kWordWays][4];
    HWY_UNROLL(4)
    for (V(&words)[4] : c) {
      const Products early =
          Multiply(hn::Xor(Multiply(numbers, kM0).high, All(fixed.round0_word2)), kM1);
      const Products first = Multiply(hn::Xor(early.high, All(fixed.round1_word0)), kM0);
      const Products third = Multiply(hn::Xor(low, All(fixed.round1_word2)), kM1);
      words[0] = Philox::Mix(third.high, early.low, All(fixed.key0[2]));
      words[1] = third.low;
      words[2] = hn::Xor(first.high, All(fixed.round2_word2));
      words[3] = first.low;
      numbers = hn::Add(numbers, All(kBlocks));
      low = hn::Add(low, All(static_cast<uint32_t>(kBlocks * kM0)));
    }
    HWY_UNROLL(7)
    for (int round = 3; round < format::kPhiloxRounds; ++round) {
      HWY_UNROLL(4)
      for (V(&words)[4] : c) {
        const Products first = Multiply(words[0], kM0);
        const Products third = Multiply(words[2], kM1);
        words[0] = Philox::Mix(third.high, words[1], All(fixed.key0[round]));
        words[2] = Philox::Mix(first.high, words[3], All(fixed.key1[round]));
        words[1] = third.low;
        words[3] = first.low;
      }
    }
    Prefetch<16 * kWordWays * kBlocks>(destination + 16 * block);
    HWY_UNROLL(4)
    for (size_t way = 0; way < kWordWays; ++way)
      StoreBlocks(c[way], out + 4 * (block + way * kBlocks));
  }
}

#endif

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
