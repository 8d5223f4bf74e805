// format/distribution.h over vectors. Included once for each instruction set, and so without a
// guard.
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

  // The quantiles of probabilities. Lanes beyond the rows in registers get rubbish, and a bit each
  // in the kLanes bits at `missed`.
  HWY_INLINE Floats Of(Floats p, uint8_t* missed) const {
    const Bits depth = hn::Sub(top_, AsBits(p));
    hn::StoreMaskBits(kI32, Beyond(depth), missed);
    return Polynomial(depth);
  }

 private:
  static HWY_INLINE hn::Mask<hn::ScalableTag<int32_t>> Beyond(Bits depth) {
    return hn::Gt(hn::BitCast(kI32, depth), hn::Set(kI32, (kRows << 23) - 1));
  }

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

HWY_INLINE Floats NormalsOf(const Quantile& quantile, const format::Distribution& d, Bits words,
                            uint8_t* missed) {
  // The word's sign is the opposite of z's, which negating the std puts right exactly.
  const Bits negated = hn::OrAnd(AsBits(quantile.Of(NearerTail(words), missed)), words,
                                 hn::Set(kU32, format::kSignBit));
  return hn::MulAdd(AsFloats(negated), Splat(-d.scale), Splat(d.shift));
}

HWY_INLINE Floats TruncatedNormalsOf(const Quantile& quantile, const format::Distribution& d,
                                     Bits words, uint8_t* missed) {
  const Floats nearer = NearerTail(words);
  const Floats farther = hn::Sub(Splat(1), nearer);
  const Floats upper = AsFloats(UpperHalfMask(words));
  const Floats left =
      hn::MulAdd(hn::IfVecThenElse(upper, farther, nearer), Splat(d.mass), Splat(d.below));
  const Floats right =
      hn::MulAdd(hn::IfVecThenElse(upper, nearer, farther), Splat(d.mass), Splat(d.above));
  const Floats z = quantile.Of(hn::Min(hn::Min(left, right), Splat(0.5F)), missed);
  // The difference's sign bit says that left < right.
  const Bits value =
      hn::OrAnd(AsBits(z), AsBits(hn::Sub(left, right)), hn::Set(kU32, format::kSignBit));
  return Clamp(hn::MulAdd(AsFloats(value), Splat(d.scale), Splat(d.shift)), Splat(d.low),
               Splat(d.high));
}

// The few values that the registers miss are mended after many vectors, since a branch for each
// would often be mispredicted.
template <format::Distribution::Kind kKind>
HWY_FLATTEN void ValuesByQuantile(format::Distribution d, const uint32_t* words, size_t count,
                                  uint8_t* out) {
  constexpr bool kNormal = kKind == format::Distribution::kNormal;
  constexpr size_t kAtOnce = 2048;
  constexpr size_t kMaskBytes = (kLanes + 7) / 8;
  constexpr size_t kMaskBits = 8 * kMaskBytes;
  d.kind = kKind;
  const Quantile quantile(kNormal ? 0.5F : std::min({0.5F, d.mass + d.below, d.mass + d.above}));
  HWY_ALIGN uint32_t kept[kAtOnce];  // Since `out` may be `words`.
  uint8_t missed[kAtOnce / kLanes * kMaskBytes + 8];
  for (size_t first = 0; first < count; first += kAtOnce, words += kAtOnce, out += 4 * kAtOnce) {
    const size_t vectors = (std::min(count - first, kAtOnce) + kKernelStride - 1) / kKernelStride *
                           (kKernelStride / kLanes);
    HWY_UNROLL(2)
    for (size_t i = 0; i < vectors; ++i) {
      const Bits loaded = hn::LoadU(kU32, words + i * kLanes);
      hn::Store(loaded, kU32, kept + i * kLanes);
      uint8_t* mask = missed + i * kMaskBytes;
      StoreBytes(kNormal ? NormalsOf(quantile, d, loaded, mask)
                         : TruncatedNormalsOf(quantile, d, loaded, mask),
                 out + 4 * i * kLanes);
    }
    uint16_t places[kAtOnce + 1];
    size_t found = 0;
    for (size_t byte = 0; byte < vectors * kMaskBytes; byte += 8) {
      uint64_t bits = 0;
      std::memcpy(&bits, missed + byte, 8);
      do {  // Mostly once, whether or not there is a bit.
        const size_t bit = 8 * byte + std::countr_zero(bits);
        places[found] = bit / kMaskBits * kLanes + bit % kMaskBits;
        found += bits != 0 ? 1 : 0;
        bits &= bits - 1;
      } while (bits != 0);
    }
    for (size_t i = 0; i < found; ++i) {
      const float value = ValueOf(format::kQuantileTable, d, kept[places[i]]);
      std::memcpy(out + size_t{4} * places[i], &value, 4);
    }
  }
}

inline void Values(const format::Distribution& d, const uint32_t* words, size_t count, void* out) {
  auto* bytes = static_cast<uint8_t*>(out);
  if (d.kind == format::Distribution::kUniform) {
    UniformValues(d, words, count, bytes);
  } else if (d.kind == format::Distribution::kNormal) {
    ValuesByQuantile<format::Distribution::kNormal>(d, words, count, bytes);
  } else {
    ValuesByQuantile<format::Distribution::kTruncatedNormal>(d, words, count, bytes);
  }
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
