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
constexpr size_t kMaskBytes = (kLanes + 7) / 8;
// Vectors whose polynomials advance together, to hide their latency.
constexpr size_t kValueWays = 4;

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

  // The quantiles at depths whose sign bits are ignored. Lanes that miss get rubbish.
  HWY_INLINE void At(const Bits (&depths)[kValueWays], Floats (&z)[kValueWays]) const {
    Floats x[kValueWays];
    Bits rows[kValueWays];
    HWY_UNROLL(4)
    for (size_t way = 0; way < kValueWays; ++way) {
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
      HWY_UNROLL(4)
      for (size_t way = 0; way < kValueWays; ++way)
        z[way] = hn::MulAdd(z[way], x[way], Coefficients(term, rows[way]));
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
    if (Quantile::kRows >= 16 && bits == 0) continue;  // One lane in 65,536 has a bit.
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

// One pass finds the depths and another their quantiles, since a processor overlaps short chains of
// instructions better than long ones. The few values that the registers miss are made apart, since
// a branch for each would often be mispredicted.
template <format::Distribution::Kind kKind>
HWY_FLATTEN void ValuesByQuantile(format::Distribution d, const uint32_t* words, size_t count,
                                  uint8_t* out) {
  constexpr bool kNormal = kKind == format::Distribution::kNormal;
  constexpr size_t kAtOnce = 2048;
  d.kind = kKind;
  const Quantile quantile(kNormal ? 0.5F : std::min({0.5F, d.mass + d.below, d.mass + d.above}));
  const Bits sign_bit = hn::Set(kU32, format::kSignBit);
  // A normal's sign is the opposite of its word's, which negating the std puts right exactly.
  const Floats scale = Splat(kNormal ? -d.scale : d.scale);
  HWY_ALIGN uint32_t signed_depths[kAtOnce];
  uint8_t missed[kAtOnce / kLanes * kMaskBytes + 8];
  uint16_t places[kAtOnce + 1];
  float rare[kAtOnce];
  for (size_t first = 0; first < count; first += kAtOnce, words += kAtOnce, out += 4 * kAtOnce) {
    const size_t vectors = (std::min(count - first, kAtOnce) + kKernelStride - 1) / kKernelStride *
                           (kKernelStride / kLanes);
    HWY_UNROLL(4)
    for (size_t i = 0; i < vectors; ++i) {
      const Bits loaded = hn::LoadU(kU32, words + i * kLanes);
      const Tail tail = kNormal ? Tail{NearerTail(loaded), loaded} : TruncatedTail(d, loaded);
      const Bits depth = quantile.DepthOf(tail.probability);
      hn::StoreMaskBits(kI32, Quantile::Misses(depth), missed + i * kMaskBytes);
      hn::Store(hn::OrAnd(depth, tail.sign, sign_bit), kU32, signed_depths + i * kLanes);
    }
    const size_t found = ListLanes(missed, vectors, places);
    // Now, since `out` may be `words`.
    for (size_t i = 0; i < found; ++i)
      rare[i] = ValueOf(format::kQuantileTable, d, words[places[i]]);
    for (size_t i = 0; i < vectors; i += kValueWays) {
      Bits depths[kValueWays];
      Floats z[kValueWays];
      HWY_UNROLL(4)
      for (size_t way = 0; way < kValueWays; ++way)
        depths[way] = hn::Load(kU32, signed_depths + (i + way) * kLanes);
      quantile.At(depths, z);
      HWY_UNROLL(4)
      for (size_t way = 0; way < kValueWays; ++way) {
        const Floats value = hn::MulAdd(AsFloats(hn::OrAnd(AsBits(z[way]), depths[way], sign_bit)),
                                        scale, Splat(d.shift));
        StoreBytes(kNormal ? value : Clamp(value, Splat(d.low), Splat(d.high)),
                   out + 4 * (i + way) * kLanes);
      }
    }
    for (size_t i = 0; i < found; ++i) std::memcpy(out + size_t{4} * places[i], &rare[i], 4);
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
