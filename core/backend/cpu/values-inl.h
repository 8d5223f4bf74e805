// format/distribution.h over vectors. Included once for each instruction set, after round-inl.h,
// and so without a guard.
#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kF32;
constexpr hn::ScalableTag<uint32_t> kU32;
constexpr hn::ScalableTag<int32_t> kI32;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Bits = hn::Vec<hn::ScalableTag<uint32_t>>;
constexpr size_t kLanes = hn::MaxLanes(kF32);
constexpr size_t kMaskBytes = (kLanes + 7) / 8;
// Vectors whose polynomials advance together, to hide their latency.
constexpr size_t kValueWays = HWY_TARGET == HWY_AVX3 ? 6 : 4;

static_assert(HWY_NATIVE_FMA, "MulAdd must round once");

HWY_INLINE Floats Splat(float value) { return hn::Set(kF32, value); }
HWY_INLINE Floats AsFloats(Bits bits) { return hn::BitCast(kF32, bits); }
HWY_INLINE Bits AsBits(Floats floats) { return hn::BitCast(kU32, floats); }

HWY_INLINE Floats Clamp(Floats value, Floats low, Floats high) {
#if HWY_ARCH_X86
  return hn::Min(high, hn::Max(low, value));  // Between zeros, x86 returns the second operand.
#else
  return hn::IfThenElse(hn::Lt(value, low), low, hn::IfThenElse(hn::Gt(value, high), high, value));
#endif
}

// TailQuantile, with the likeliest rows of the table in registers.
class Quantile {
 public:
  static constexpr uint32_t kRows = HWY_ARCH_X86 ? kLanes : 16;

  // No probability will be greater than `most`.
  explicit Quantile(float most) {
    const uint32_t first_row = (format::kHalfBits - format::BitCast<uint32_t>(most)) >> 23;
    top_ = hn::Set(kU32, format::kHalfBits - (first_row << 23));
    for (int term = 0; term < format::kQuantileTerms; ++term) {
      const uint32_t* rows = &format::kQuantileTable.bits[term][first_row];
#if HWY_ARCH_X86
      terms_[term] = AsFloats(hn::LoadU(kU32, rows));
#else
      terms_[term] = vld1q_u8_x4(reinterpret_cast<const uint8_t*>(rows));
#endif
    }
  }

  // How far below the first row a probability lies: its row, above its place in that row.
  HWY_INLINE Bits DepthOf(Floats p) const { return hn::Sub(top_, AsBits(p)); }

  static HWY_INLINE hn::Mask<hn::ScalableTag<int32_t>> Misses(Bits depth) {
    return hn::Gt(hn::BitCast(kI32, depth), hn::Set(kI32, (kRows << 23) - 1));
  }

  // The quantiles at these depths. Lanes that miss get rubbish. Between the polynomial's terms, it
  // calls meanwhile(way) for each way, after that way's depth has been read.
  template <size_t kWays, typename Meanwhile>
  HWY_INLINE void At(const Bits (&depths)[kWays], Floats (&z)[kWays], Meanwhile meanwhile) const {
    static_assert(kWays < format::kQuantileTerms);
    Floats x[kWays];
    Bits rows[kWays];
    HWY_UNROLL(6)
    for (size_t way = 0; way < kWays; ++way) {
      const Bits mantissa = hn::OrAnd(hn::Set(kU32, format::kOneBits), depths[way],
                                      hn::Set(kU32, format::kMantissaMask));
      x[way] = hn::Sub(AsFloats(mantissa), Splat(1));
      rows[way] = hn::ShiftRight<23>(depths[way]);
      // x86's look-ups ignore the higher bits, but Highway asserts that there are none.
      if (!HWY_ARCH_X86 || HWY_IS_DEBUG_BUILD)
        rows[way] = hn::And(rows[way], hn::Set(kU32, kRows - 1));
      z[way] = Coefficients(format::kQuantileTerms - 1, rows[way]);
    }
    HWY_UNROLL(8)
    for (int term = format::kQuantileTerms - 2; term >= 0; --term) {
      HWY_UNROLL(6)
      for (size_t way = 0; way < kWays; ++way)
        z[way] = hn::MulAdd(z[way], x[way], Coefficients(term, rows[way]));
      if (const size_t way = format::kQuantileTerms - 2 - term; way < kWays) meanwhile(way);
    }
  }

 private:
  HWY_INLINE Floats Coefficients(int term, Bits rows) const {
#if HWY_ARCH_X86
    return hn::TableLookupLanes(terms_[term], hn::IndicesFromVec(kF32, rows));
#else
    const Bits bytes = hn::Add(hn::Mul(rows, hn::Set(kU32, 0x04040404)), hn::Set(kU32, 0x03020100));
    return Floats(vreinterpretq_f32_u8(vqtbl4q_u8(terms_[term], vreinterpretq_u8_u32(bytes.raw))));
#endif
  }

  Bits top_;
#if HWY_ARCH_X86
  Floats terms_[format::kQuantileTerms];
#else
  uint8x16x4_t terms_[format::kQuantileTerms];  // Highway has no look-up in four registers.
#endif
};

// All ones in the lanes whose word is in the upper half.
HWY_INLINE Bits UpperHalfMask(Bits words) {
  return hn::BitCast(kU32, hn::BroadcastSignBit(hn::BitCast(kI32, words)));
}

HWY_INLINE Floats NearerTail(Bits words) {
  const auto folded = hn::BitCast(kI32, hn::Xor(words, UpperHalfMask(words)));
  return hn::MulAdd(hn::ConvertTo(kF32, folded), Splat(0x1p-32F), Splat(0x1p-33F));
}

// The forms that values are stored in: two vectors at a time, or one value.
struct AsF32 {
  static constexpr size_t kBytes = 4;

  static HWY_INLINE void Store(Floats first, Floats second, uint8_t* out) {
    const hn::ScalableTag<uint8_t> bytes;
    hn::StoreU(hn::BitCast(bytes, first), bytes, out);
    hn::StoreU(hn::BitCast(bytes, second), bytes, out + kBytes * kLanes);
  }
  static void Store(float value, uint8_t* out) { std::memcpy(out, &value, kBytes); }
};

struct AsBf16 {
  static constexpr size_t kBytes = 2;

  static HWY_INLINE void Store(Floats first, Floats second, uint8_t* out) {
    Rounder::StoreAsBf16(AsBits(first), AsBits(second), out);
  }
  static void Store(float value, uint8_t* out) {
    const uint16_t code = format::RoundToBf16(value);
    std::memcpy(out, &code, kBytes);
  }
};

HWY_INLINE Floats Uniform(const format::Distribution& d, const uint32_t* words) {
  const auto top = hn::BitCast(kI32, hn::ShiftRight<8>(hn::LoadU(kU32, words)));
  const Floats unit = hn::Mul(hn::ConvertTo(kF32, top), Splat(0x1p-24F));
  return Clamp(hn::MulAdd(unit, Splat(d.scale), Splat(d.shift)), Splat(d.low), Splat(d.high));
}

template <typename Form>
void UniformValues(const format::Distribution d, const uint32_t* words, size_t count,
                   uint8_t* out) {
  for (size_t i = 0; i < count; i += 2 * kLanes) {
    Form::Store(Uniform(d, words + i), Uniform(d, words + i + kLanes), out + Form::kBytes * i);
  }
}

// A probability whose quantile is a value's magnitude, and a word whose top bit decides its sign.
struct Tail {
  Floats probability;
  Bits sign;
};

HWY_INLINE Tail TruncatedTail(const format::Distribution& d, Bits words) {
  const Floats nearer = NearerTail(words);
  const Floats farther = hn::Sub(Splat(1), nearer);
  const Floats upper = AsFloats(UpperHalfMask(words));
  const Floats left =
      hn::MulAdd(hn::IfVecThenElse(upper, farther, nearer), Splat(d.mass), Splat(d.below));
  const Floats right =
      hn::MulAdd(hn::IfVecThenElse(upper, nearer, farther), Splat(d.mass), Splat(d.above));
  return {hn::Min(hn::Min(left, right), Splat(0.5F)), AsBits(hn::Sub(left, right))};
}

// Lists the lanes whose bits are set in some vectors' masks, and returns how many there are.
HWY_INLINE size_t ListLanes(const uint8_t* masks, size_t vectors, uint16_t* lanes) {
  constexpr size_t kMaskBits = 8 * kMaskBytes;
  size_t found = 0;
  for (size_t byte = 0; byte < vectors * kMaskBytes; byte += 8) {
    uint64_t bits = 0;
    std::memcpy(&bits, masks + byte, 8);
    // Mostly once, whether or not there is a bit.
    do {
      const size_t bit = 8 * byte + std::countr_zero(bits);
      lanes[found] = bit / kMaskBits * kLanes + bit % kMaskBits;
      found += bits != 0 ? 1 : 0;
      bits &= bits - 1;
    } while (bits != 0);
  }
  return found;
}

// Makes normal or truncated values in one pass. The few that the registers' rows miss are put right
// afterwards, since a branch for each would often be mispredicted.
template <format::Distribution::Kind kKind, typename Form>
class QuantileValues {
 public:
  static HWY_FLATTEN void Make(const format::Distribution& d, const uint32_t* words, size_t count,
                               uint8_t* out) {
    QuantileValues maker(d);
    for (size_t first = 0; first < count; first += kAtOnce) {
      const size_t strides = (std::min(count - first, kAtOnce) + kKernelStride - 1) / kKernelStride;
      maker.MakeTile(words + first, strides * (kKernelStride / kLanes), out + Form::kBytes * first);
    }
  }

 private:
  static constexpr bool kNormal = kKind == format::Distribution::kNormal;
  static constexpr size_t kAtOnce = 2048;
  // Eight rows miss one value in 256, so each miss is marked as it is met. Sixteen rows miss one in
  // 65,536, so a tile has one test, and is gone over again if that finds any.
  static constexpr bool kMissesOften = Quantile::kRows < 16;

  explicit QuantileValues(const format::Distribution& d)
      : d_(d), quantile_(kNormal ? 0.5F : std::min({0.5F, d.mass + d.below, d.mass + d.above})) {
    d_.kind = kKind;
  }

  HWY_INLINE Tail TailOf(const uint32_t* words) const {
    const Bits loaded = hn::LoadU(kU32, words);
    return kNormal ? Tail{NearerTail(loaded), loaded} : TruncatedTail(d_, loaded);
  }

  HWY_INLINE void MakeTile(const uint32_t* words, size_t vectors, uint8_t* out) const {
    uint8_t missed[kAtOnce / kLanes * kMaskBytes + 8];
    Bits all_depths = hn::Zero(kU32);
    const size_t most = vectors - vectors % kValueWays;
    MakeVectors<kValueWays>(words, 0, most, out, missed, all_depths);
    MakeVectors<2>(words, most, vectors, out, missed, all_depths);
    if constexpr (!kMissesOften) {
      if (hn::AllFalse(kI32, Quantile::Misses(all_depths))) return;
      for (size_t i = 0; i < vectors; ++i) {
        const Bits depth = quantile_.DepthOf(TailOf(words + i * kLanes).probability);
        hn::StoreMaskBits(kI32, Quantile::Misses(depth), missed + i * kMaskBytes);
      }
    }
    uint16_t places[kAtOnce + 1];
    for (size_t left = ListLanes(missed, vectors, places); left-- > 0;) {
      Form::Store(ValueOf(format::kQuantileTable, d_, words[places[left]]),
                  out + Form::kBytes * places[left]);
    }
  }

  // Each turn finds the next turn's depths while its own polynomials advance, which hides the long
  // chain from a word to its depth. The signs wait in memory, to spare registers.
  template <size_t kWays>
  HWY_INLINE void MakeVectors(const uint32_t* words, size_t begin, size_t end, uint8_t* out,
                              uint8_t* missed, Bits& all_depths) const {
    if (begin == end) return;
    HWY_ALIGN uint32_t own_signs[kNormal ? 1 : kAtOnce];
    const uint32_t* signs = kNormal ? words : own_signs;
    Bits depths[kWays];
    const auto prepare = [&](size_t first, size_t way) HWY_ATTR {
      const Tail tail = TailOf(words + (first + way) * kLanes);
      depths[way] = quantile_.DepthOf(tail.probability);
      if constexpr (!kNormal) hn::Store(tail.sign, kU32, own_signs + (first + way) * kLanes);
    };
    HWY_UNROLL(6)
    for (size_t way = 0; way < kWays; ++way) prepare(begin, way);
    for (size_t first = begin; first < end; first += kWays) {
      HWY_UNROLL(6)
      for (size_t way = 0; way < kWays; ++way) {
        if constexpr (kMissesOften) {
          hn::StoreMaskBits(kI32, Quantile::Misses(depths[way]),
                            missed + (first + way) * kMaskBytes);
        } else if (way % 2 == 1) {
          all_depths = hn::Or3(all_depths, depths[way - 1], depths[way]);
        }
      }
      const size_t next = std::min(first + kWays, end - kWays);
      Floats z[kWays];
      quantile_.At(depths, z, [&](size_t way) HWY_ATTR { prepare(next, way); });
      HWY_UNROLL(3)
      for (size_t way = 0; way < kWays; way += 2) {
        const uint32_t* pair = signs + (first + way) * kLanes;
        Form::Store(Finish(z[way], hn::LoadU(kU32, pair)),
                    Finish(z[way + 1], hn::LoadU(kU32, pair + kLanes)),
                    out + Form::kBytes * (first + way) * kLanes);
      }
    }
  }

  HWY_INLINE Floats Finish(Floats magnitude, Bits sign) const {
    const Floats z = AsFloats(hn::OrAnd(AsBits(magnitude), sign, hn::Set(kU32, format::kSignBit)));
    // A normal's sign is the opposite of its word's, which negating the std puts right exactly.
    const Floats value = hn::MulAdd(z, Splat(kNormal ? -d_.scale : d_.scale), Splat(d_.shift));
    return kNormal ? value : Clamp(value, Splat(d_.low), Splat(d_.high));
  }

  format::Distribution d_;
  const Quantile quantile_;
};

template <typename Form>
void Values(const format::Distribution& d, const uint32_t* words, size_t count, void* out) {
  using format::Distribution;
  const auto make = d.kind == Distribution::kNormal
                        ? QuantileValues<Distribution::kNormal, Form>::Make
                        : QuantileValues<Distribution::kTruncatedNormal, Form>::Make;
  auto* bytes = static_cast<uint8_t*>(out);
  d.kind == Distribution::kUniform ? UniformValues<Form>(d, words, count, bytes)
                                   : make(d, words, count, bytes);
}

inline void Bf16Values(const format::Distribution& d, const uint32_t* words, size_t count,
                       void* out) {
#if HWY_TARGET == HWY_AVX2
  // With so few registers, a pass of its own rounds faster.
  constexpr size_t kAtOnce = 2048;
  HWY_ALIGN uint32_t values[kAtOnce];
  for (size_t first = 0; first < count; first += kAtOnce) {
    const size_t some = std::min(count - first, kAtOnce);
    Values<AsF32>(d, words + first, some, values);
    Rounder::ToBf16(values, some, static_cast<uint8_t*>(out) + 2 * first);
  }
#else
  Values<AsBf16>(d, words, count, out);
#endif
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
