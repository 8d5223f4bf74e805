// Philox over vectors. Included once for each instruction set, and so without a guard.
#include <hwy/highway.h>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Each 64-bit lane works on one block. A counter word sits in the low half of its lane, and the
// high half holds rubbish that the widening multiply ignores, so rounds need no masks or blends.
class Philox {
 public:
  using D = hn::ScalableTag<uint32_t>;
  using D64 = hn::ScalableTag<uint64_t>;
  using V = hn::Vec<D>;

  static constexpr size_t kBlocks = hn::MaxLanes(D64());
  // Independent vectors in flight: enough to hide the multiplier's latency, few enough to stay in
  // registers.
  static constexpr size_t kWays = HWY_TARGET == HWY_AVX2 ? 2 : 4;

  explicit Philox(const format::Sequence& sequence)
      : stream_low_(hn::Set(D(), format::Low(sequence.stream))),
        stream_high_(hn::Set(D(), format::High(sequence.stream))) {
    for (uint32_t round = 0; round < format::kPhiloxRounds; ++round) {
      key0_[round] = hn::Set(D(), format::Low(sequence.seed) + round * format::kPhiloxKeyStep0);
      key1_[round] = hn::Set(D(), format::High(sequence.seed) + round * format::kPhiloxKeyStep1);
    }
  }

  // Which block a lane must take for Store's in-lane interleaving to leave the blocks in order.
  static constexpr size_t BlockOfLane(size_t lane) { return lane / 2 + lane % 2 * (kBlocks / 2); }

  // Stores the words of kWays * kBlocks blocks, given the halves of their numbers.
  HWY_INLINE void Store(const V (&low)[kWays], const V (&high)[kWays], uint32_t* out) const {
    V c[kWays][4];
    Compute(low, high, c);
    HWY_UNROLL(4)
    for (size_t way = 0; way < kWays; ++way) {
      StorePairs(hn::BitCast(D64(), hn::OddEven(hn::Shuffle2301(c[way][1]), c[way][0])),
                 hn::BitCast(D64(), hn::OddEven(hn::Shuffle2301(c[way][3]), c[way][2])),
                 out + 4 * kBlocks * way);
    }
  }

  // Stores kBlocks blocks, given their words 0 and 1, and their words 2 and 3.
  static HWY_INLINE void StorePairs(hn::Vec<D64> first, hn::Vec<D64> second, uint32_t* out) {
    hn::StoreU(hn::BitCast(D(), hn::InterleaveLower(D64(), first, second)), D(), out);
    hn::StoreU(hn::BitCast(D(), hn::InterleaveUpper(D64(), first, second)), D(), out + 2 * kBlocks);
  }

  // As Store, but the blocks are taken in the order of the lanes, and word k goes to row k.
  HWY_INLINE void StoreTransposed(const V (&low)[kWays], const V (&high)[kWays], uint32_t* out,
                                  size_t pitch) const {
    V c[kWays][4];
    Compute(low, high, c);
    HWY_UNROLL(4)
    for (size_t k = 0; k < 4; ++k) {
      HWY_UNROLL(2)
      for (size_t way = 0; way < kWays; way += 2) {
        hn::StoreU(hn::ConcatEven(D(), c[way + 1][k], c[way][k]), D(),
                   out + k * pitch + kBlocks * way);
      }
    }
  }

  static HWY_INLINE void Round(V key0, V key1, V (&c)[4]) {
    const V p0 = hn::BitCast(D(), hn::MulEven(c[0], hn::Set(D(), format::kPhiloxMultiplier0)));
    const V p1 = hn::BitCast(D(), hn::MulEven(c[2], hn::Set(D(), format::kPhiloxMultiplier1)));
    c[0] = Mix(hn::Shuffle2301(p1), c[1], key0);
    c[2] = Mix(hn::Shuffle2301(p0), c[3], key1);
    c[1] = p1;
    c[3] = p0;
  }

  static HWY_INLINE V Mix(V product, V word, V key) {
#if HWY_TARGET == HWY_AVX2
    // Left to itself, the compiler makes both XORs wait for the product.
    V early = hn::Xor(word, key);
    asm("" : "+x"(early.raw));
    return hn::Xor(product, early);
#else
    return hn::Xor3(product, word, key);
#endif
  }

 private:
  HWY_INLINE void Compute(const V (&low)[kWays], const V (&high)[kWays], V (&c)[kWays][4]) const {
    HWY_UNROLL(4)
    for (size_t way = 0; way < kWays; ++way) {
      c[way][0] = low[way];
      c[way][1] = high[way];
      c[way][2] = stream_low_;
      c[way][3] = stream_high_;
    }
    HWY_UNROLL(10)
    for (int round = 0; round < format::kPhiloxRounds; ++round) {
      HWY_UNROLL(4)
      for (size_t way = 0; way < kWays; ++way) Round(key0_[round], key1_[round], c[way]);
    }
  }

  V stream_low_;
  V stream_high_;
  V key0_[format::kPhiloxRounds];
  V key1_[format::kPhiloxRounds];
};

inline void ScatteredWords(const format::Sequence& sequence, const uint64_t* numbers, size_t blocks,
                           uint32_t* HWY_RESTRICT out) {
  const Philox::D64 d64;
  const Philox philox(sequence);
  HWY_ALIGN int64_t order[Philox::kBlocks];
  for (size_t lane = 0; lane < Philox::kBlocks; ++lane) {
    order[lane] = static_cast<int64_t>(Philox::BlockOfLane(lane));
  }
  const auto indices = hn::SetTableIndices(d64, order);
  for (size_t block = 0; block < blocks; block += Philox::kWays * Philox::kBlocks) {
    Philox::V low[Philox::kWays];
    Philox::V high[Philox::kWays];
    HWY_UNROLL(4)
    for (size_t way = 0; way < Philox::kWays; ++way) {
      const auto loaded = hn::LoadU(d64, numbers + block + way * Philox::kBlocks);
      low[way] = hn::BitCast(Philox::D(), hn::TableLookupLanes(loaded, indices));
      high[way] = hn::Shuffle2301(low[way]);
    }
    philox.Store(low, high, out + 4 * block);
  }
}

inline void TransposedWords(const format::Sequence& sequence, uint64_t first_block, uint64_t step,
                            size_t blocks, uint32_t* HWY_RESTRICT out, size_t pitch) {
  const Philox::D64 d64;
  const Philox philox(sequence);
  HWY_ALIGN uint64_t first[Philox::kBlocks];
  for (size_t lane = 0; lane < Philox::kBlocks; ++lane) first[lane] = first_block + lane * step;
  auto next = hn::Load(d64, first);
  for (size_t block = 0; block < blocks; block += Philox::kWays * Philox::kBlocks) {
    Philox::V low[Philox::kWays];
    Philox::V high[Philox::kWays];
    HWY_UNROLL(4)
    for (size_t way = 0; way < Philox::kWays; ++way) {
      low[way] = hn::BitCast(Philox::D(), next);
      high[way] = hn::Shuffle2301(low[way]);
      next = hn::Add(next, hn::Set(d64, Philox::kBlocks * step));
    }
    philox.StoreTransposed(low, high, out + block, pitch);
  }
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
