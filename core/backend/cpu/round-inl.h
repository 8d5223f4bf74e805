// format/rounding.h over vectors. Highway's own demotions round differently on different targets.
// Included once for each instruction set, and so without a guard.
#include <hwy/highway.h>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

class Rounder {
 public:
  using D = hn::ScalableTag<uint32_t>;
  using D16 = hn::ScalableTag<uint16_t>;
  using D8 = hn::ScalableTag<uint8_t>;
  static constexpr size_t kLanes = hn::MaxLanes(D());

  static void ToBf16(const uint32_t* values, size_t count, uint8_t* out) {
    for (size_t i = 0; i < count; i += 2 * kLanes) {
      StoreAsBf16(hn::LoadU(D(), values + i), hn::LoadU(D(), values + i + kLanes), out + 2 * i);
    }
  }

  static HWY_INLINE void StoreAsBf16(hn::Vec<D> first, hn::Vec<D> second, uint8_t* out) {
    hn::StoreU(hn::BitCast(D8(), hn::ConcatOdd(D16(), Bf16(second), Bf16(first))), D8(), out);
  }

  template <int kMantissaBits>
  static void To16(const format::NarrowFloat type, const uint32_t* values, size_t count,
                   uint8_t* out) {
    for (size_t i = 0; i < count; i += 2 * kLanes) {
      hn::StoreU(hn::BitCast(D8(), Pair<16, kMantissaBits>(type, values + i)), D8(), out + 2 * i);
    }
  }

  template <int kMantissaBits>
  static void To8(const format::NarrowFloat type, const uint32_t* values, size_t count,
                  uint8_t* out) {
    const auto unsigned_zero = hn::Set(D8(), type.negative_zero ? 0 : 0x80);
    for (size_t i = 0; i < count; i += 4 * kLanes) {
      const auto first = hn::BitCast(D8(), Pair<8, kMantissaBits>(type, values + i));
      const auto second = hn::BitCast(D8(), Pair<8, kMantissaBits>(type, values + i + 2 * kLanes));
      const auto codes = hn::ConcatEven(D8(), second, first);
      hn::StoreU(hn::IfThenZeroElse(hn::Eq(codes, unsigned_zero), codes), D8(), out + i);
    }
  }

  template <int kMantissaBits>
  static void To4(const format::NarrowFloat type, const uint32_t* values, size_t count,
                  uint8_t* out) {
    for (size_t i = 0; i < count; i += 8 * kLanes) {
      hn::StoreU(hn::ConcatEven(D8(), Nibbles<kMantissaBits>(type, values + i + 4 * kLanes),
                                Nibbles<kMantissaBits>(type, values + i)),
                 D8(), out + i / 2);
    }
  }

 private:
  // Codes of four vectors, with each even and odd one paired in the low byte of a 16-bit lane.
  template <int kMantissaBits>
  static HWY_INLINE hn::Vec<D8> Nibbles(const format::NarrowFloat& type, const uint32_t* values) {
    const auto first = hn::BitCast(D8(), Pair<4, kMantissaBits>(type, values));
    const auto second = hn::BitCast(D8(), Pair<4, kMantissaBits>(type, values + 2 * kLanes));
    const auto codes = hn::BitCast(D16(), hn::ConcatEven(D8(), second, first));
    return hn::BitCast(D8(), hn::Or(codes, hn::ShiftRight<4>(codes)));
  }

  static HWY_INLINE hn::Vec<D16> Bf16(hn::Vec<D> bits) {
    const auto odd = hn::TestBit(bits, hn::Set(D(), 0x10000));
    const auto half = hn::IfThenElse(odd, hn::Set(D(), 0x8000), hn::Set(D(), 0x7FFF));
    return hn::BitCast(D16(), hn::Add(bits, half));
  }

  // Adding a power of two whose last place is the narrow type's makes the f32 adder do the
  // rounding, subnormals included, and leaves the narrow significand in the sum's low bits. The
  // bits above the lowest 16 are rubbish.
  template <int kWidth, int kMantissaBits>
  static HWY_INLINE hn::Vec<D16> Codes(const format::NarrowFloat& type, const uint32_t* values) {
    constexpr int kDropped = 23 - kMantissaBits;
    const hn::ScalableTag<float> floats;
    const uint32_t least_normal = (128 - type.bias) << 23;
    const auto bits = hn::LoadU(D(), values);
    const auto magnitude = hn::Min(hn::And(bits, hn::Set(D(), ~format::kSignBit)),
                                   hn::Set(D(), format::BitCast<uint32_t>(type.max)));
    const auto octave =
        hn::Max(hn::And(magnitude, hn::Set(D(), 0x7F800000)), hn::Set(D(), least_normal));
    // The low bits of the power cancel the bias of `octave` below; being even, they keep ties even.
    const uint32_t cancel = (0 - (least_normal >> kDropped)) & 0xFFFF;
    const auto power = hn::Add(octave, hn::Set(D(), (kDropped << 23) + cancel));
    const auto sum = hn::Add(hn::BitCast(floats, magnitude), hn::BitCast(floats, power));
    const auto code = hn::Add(hn::BitCast(D(), sum), hn::ShiftRight<kDropped>(octave));
    const auto sign = hn::ShiftRight<32 - kWidth>(bits);
    return hn::BitCast(D16(), hn::OrAnd(code, sign, hn::Set(D(), 1U << (kWidth - 1))));
  }

  static HWY_INLINE hn::Vec<D16> I4(const uint32_t* values) {
    const hn::ScalableTag<float> floats;
    const auto value = hn::BitCast(floats, hn::LoadU(D(), values));
    const auto clamped = hn::Min(hn::Max(value, hn::Set(floats, -8.0F)), hn::Set(floats, 7.0F));
    return hn::BitCast(D16(), hn::Add(clamped, hn::Set(floats, format::kI4Addend)));
  }

  template <int kWidth, int kMantissaBits>
  static HWY_INLINE hn::Vec<D16> Pair(const format::NarrowFloat& type, const uint32_t* values) {
    if constexpr (kMantissaBits == 0) {
      return hn::ConcatEven(D16(), I4(values + kLanes), I4(values));
    } else {
      return hn::ConcatEven(D16(), Codes<kWidth, kMantissaBits>(type, values + kLanes),
                            Codes<kWidth, kMantissaBits>(type, values));
    }
  }
};

inline void Round(const format::NarrowFloat& type, const uint32_t* values, size_t count,
                  void* out) {
  auto* bytes = static_cast<uint8_t*>(out);
  switch (type.mantissa_bits) {
    case format::kBf16.mantissa_bits:
      return Rounder::ToBf16(values, count, bytes);
    case format::kF16.mantissa_bits:
      return Rounder::To16<format::kF16.mantissa_bits>(type, values, count, bytes);
    case format::kF8E4m3fn.mantissa_bits:
      return Rounder::To8<format::kF8E4m3fn.mantissa_bits>(type, values, count, bytes);
    case format::kF8E5m2.mantissa_bits:
      return Rounder::To8<format::kF8E5m2.mantissa_bits>(type, values, count, bytes);
    case format::kF4E2m1fn.mantissa_bits:
      return Rounder::To4<format::kF4E2m1fn.mantissa_bits>(type, values, count, bytes);
    case format::kI4.mantissa_bits:
      return Rounder::To4<format::kI4.mantissa_bits>(type, values, count, bytes);
    default:
      return ScalarKernels().round(type, values, count, out);
  }
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
