// format/distribution.h over vectors. Included once for each instruction set, and so without a
// guard.
#include <hwy/highway.h>

#include <algorithm>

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

  // Replaces each probability by its quantile.
  template <size_t kWays>
  HWY_INLINE void Apply(Floats (&p)[kWays]) const {
    Bits depth[kWays];
    Bits any = hn::Zero(kU32);
    Floats z[kWays];
    HWY_UNROLL(4)
    for (size_t way = 0; way < kWays; ++way) {
      depth[way] = hn::Sub(top_, AsBits(p[way]));
      any = hn::Or(any, depth[way]);
      z[way] = Polynomial(depth[way]);
    }
    if (HWY_UNLIKELY(!hn::AllFalse(kI32, Beyond(any)))) {
      HWY_ALIGN float ps[kWays * kLanes];
      HWY_ALIGN float zs[kWays * kLanes];
      uint64_t rare = 0;
      HWY_UNROLL(4)
      for (size_t way = 0; way < kWays; ++way) {
        hn::Store(p[way], kF32, ps + way * kLanes);
        hn::Store(z[way], kF32, zs + way * kLanes);
        uint64_t lanes = 0;
        hn::StoreMaskBits(kI32, Beyond(depth[way]), reinterpret_cast<uint8_t*>(&lanes));
        rare |= lanes << (way * kLanes);
      }
      for (; rare != 0; rare &= rare - 1) {
        const int lane = __builtin_ctzll(rare);
        zs[lane] = format::TailQuantile(format::kQuantileTable, ps[lane]);
      }
      HWY_UNROLL(4)
      for (size_t way = 0; way < kWays; ++way) z[way] = hn::Load(kF32, zs + way * kLanes);
    }
    HWY_UNROLL(4)
    for (size_t way = 0; way < kWays; ++way) p[way] = z[way];
  }

 private:
  static HWY_INLINE hn::Mask<hn::ScalableTag<int32_t>> Beyond(Bits depth) {
    return hn::Gt(hn::BitCast(kI32, depth), hn::Set(kI32, (kRows << 23) - 1));
  }

  // Lanes beyond the rows in registers get rubbish.
  HWY_INLINE Floats Polynomial(Bits depth) const {
    const Bits mantissa =
        hn::OrAnd(hn::Set(kU32, format::kOneBits), depth, hn::Set(kU32, format::kMantissaMask));
    const Floats x = hn::Sub(AsFloats(mantissa), Splat(1));
    Bits row = hn::ShiftRight<23>(depth);
#if HWY_ARCH_X86
    if (HWY_IS_DEBUG_BUILD) row = hn::And(row, hn::Set(kU32, kRows - 1));  // Highway asserts this.
    const auto index = hn::IndicesFromVec(kF32, row);
#else
    row = hn::Add(hn::Mul(row, hn::Set(kU32, 0x04040404)), hn::Set(kU32, 0x03020100));
    const uint8x16_t index = vreinterpretq_u8_u32(row.raw);
#endif
    Floats z = hn::Zero(kF32);
    HWY_UNROLL(8)
    for (int term = format::kQuantileTerms - 1; term >= 0; --term) {
#if HWY_ARCH_X86
      const Floats coefficient = hn::TableLookupLanes(terms_[term], index);
#else
      const Floats coefficient(vreinterpretq_f32_u8(vqtbl4q_u8(terms_[term], index)));
#endif
      z = term == format::kQuantileTerms - 1 ? coefficient : hn::MulAdd(z, x, coefficient);
    }
    return z;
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

HWY_INLINE void StoreBytes(Floats values, uint8_t* out) {
  const hn::ScalableTag<uint8_t> bytes;
  hn::StoreU(hn::BitCast(bytes, values), bytes, out);
}

inline void UniformValues(const format::Distribution d, const uint32_t* words, size_t count,
                          uint8_t* out) {
  for (size_t i = 0; i < count; i += kLanes) {
    const auto top = hn::BitCast(kI32, hn::ShiftRight<8>(hn::LoadU(kU32, words + i)));
    const Floats unit = hn::Mul(hn::ConvertTo(kF32, top), Splat(0x1p-24F));
    const Floats value = hn::MulAdd(unit, Splat(d.scale), Splat(d.shift));
    StoreBytes(Clamp(value, Splat(d.low), Splat(d.high)), out + 4 * i);
  }
}

constexpr size_t kValueWays = HWY_TARGET == HWY_AVX3 ? 4 : 2;

inline void NormalValues(const format::Distribution d, const uint32_t* words, size_t count,
                         uint8_t* out) {
  const Quantile quantile(0.5F);
  for (size_t i = 0; i < count; i += kValueWays * kLanes) {
    Floats z[kValueWays];
    HWY_UNROLL(4)
    for (size_t way = 0; way < kValueWays; ++way) {
      z[way] = NearerTail(hn::LoadU(kU32, words + i + way * kLanes));
    }
    quantile.Apply(z);
    HWY_UNROLL(4)
    for (size_t way = 0; way < kValueWays; ++way) {
      // The word's sign is the opposite of z's, which negating the std puts right exactly.
      const Bits sign = hn::LoadU(kU32, words + i + way * kLanes);
      const Bits negated = hn::OrAnd(AsBits(z[way]), sign, hn::Set(kU32, format::kSignBit));
      StoreBytes(hn::MulAdd(AsFloats(negated), Splat(-d.scale), Splat(d.shift)),
                 out + 4 * (i + way * kLanes));
    }
  }
}

inline void TruncatedValues(const format::Distribution d, const uint32_t* words, size_t count,
                            uint8_t* out) {
  const Quantile quantile(std::min({0.5F, d.mass + d.below, d.mass + d.above}));
  for (size_t i = 0; i < count; i += kValueWays * kLanes) {
    Floats z[kValueWays];
    Floats side[kValueWays];
    HWY_UNROLL(4)
    for (size_t way = 0; way < kValueWays; ++way) {
      const Bits word = hn::LoadU(kU32, words + i + way * kLanes);
      const Floats nearer = NearerTail(word);
      const Floats farther = hn::Sub(Splat(1), nearer);
      const Floats upper = AsFloats(UpperHalfMask(word));
      const Floats left =
          hn::MulAdd(hn::IfVecThenElse(upper, farther, nearer), Splat(d.mass), Splat(d.below));
      const Floats right =
          hn::MulAdd(hn::IfVecThenElse(upper, nearer, farther), Splat(d.mass), Splat(d.above));
      z[way] = hn::Min(hn::Min(left, right), Splat(0.5F));
      side[way] = hn::Sub(left, right);  // Its sign bit says that left < right.
    }
    quantile.Apply(z);
    HWY_UNROLL(4)
    for (size_t way = 0; way < kValueWays; ++way) {
      const Bits value =
          hn::OrAnd(AsBits(z[way]), AsBits(side[way]), hn::Set(kU32, format::kSignBit));
      StoreBytes(Clamp(hn::MulAdd(AsFloats(value), Splat(d.scale), Splat(d.shift)), Splat(d.low),
                       Splat(d.high)),
                 out + 4 * (i + way * kLanes));
    }
  }
}

inline void Values(const format::Distribution& d, const uint32_t* words, size_t count, void* out) {
  auto* bytes = static_cast<uint8_t*>(out);
  if (d.kind == format::Distribution::kUniform) {
    UniformValues(d, words, count, bytes);
  } else if (d.kind == format::Distribution::kNormal) {
    NormalValues(d, words, count, bytes);
  } else {
    TruncatedValues(d, words, count, bytes);
  }
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
