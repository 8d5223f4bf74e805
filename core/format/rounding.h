// Rounding an f32 value to the narrow dtypes: to nearest, ties to even, with integers alone.
#ifndef SAMESEED_CORE_FORMAT_ROUNDING_H_
#define SAMESEED_CORE_FORMAT_ROUNDING_H_

#include "core/format/portable.h"

namespace sameseed::format {

// A floating-point type of 4, 8 or 16 bits, or else kI4, which alone has no mantissa.
struct NarrowFloat {
  uint32_t width = 0;
  uint32_t mantissa_bits = 0;
  uint32_t bias = 0;
  float max = 0;  // The greatest finite value.
  bool negative_zero = true;
};

inline constexpr NarrowFloat kBf16 = {16, 7, 127, 0x1.FEp127F, true};
inline constexpr NarrowFloat kF16 = {16, 10, 15, 65504.0F, true};
inline constexpr NarrowFloat kF8E4m3fn = {8, 3, 7, 448.0F, true};
inline constexpr NarrowFloat kF8E5m2 = {8, 2, 15, 57344.0F, true};
inline constexpr NarrowFloat kF8E4m3fnuz = {8, 3, 8, 240.0F, false};
inline constexpr NarrowFloat kF8E5m2fnuz = {8, 2, 16, 57344.0F, false};
inline constexpr NarrowFloat kF4E2m1fn = {4, 1, 1, 6.0F, true};
inline constexpr NarrowFloat kI4 = {4, 0, 0, 7.5F, false};  // Its max is half of its range.

// The nearest whole number from -8 to 7, plus 8. The adder rounds, as its last place here is 1.
inline constexpr float kI4Addend = 0x1.8p23F + 8;
SAMESEED_PORTABLE uint32_t RoundToI4(float value) {
  const float clamped = value < -8 ? -8 : value > 7 ? 7 : value;
  return BitCast<uint32_t>(clamped + kI4Addend) & 15;
}

// bits / 2^shift, for shift in [1, 31] and bits below 2^31.
SAMESEED_PORTABLE uint32_t ShiftRightToEven(uint32_t bits, uint32_t shift) {
  return (bits + ((1U << (shift - 1)) - 1) + ((bits >> shift) & 1)) >> shift;
}

// The code of `value`, which is not NaN. Magnitudes past type.max saturate.
SAMESEED_PORTABLE uint32_t RoundTo(const NarrowFloat& type, float value) {
  if (type.mantissa_bits == 0) return RoundToI4(value);
  const auto max = BitCast<uint32_t>(type.max);
  const uint32_t magnitude = MagnitudeBits(value) < max ? MagnitudeBits(value) : max;
  const uint32_t dropped = 23 - type.mantissa_bits;
  const uint32_t rebias = 127 - type.bias;
  const uint32_t exponent = magnitude >> 23;
  uint32_t code = 0;
  if (exponent > rebias || rebias == 0) {
    code = ShiftRightToEven(magnitude - (rebias << 23), dropped);
  } else if (const uint32_t shift = dropped + rebias + 1 - exponent; shift <= 24) {
    code = ShiftRightToEven((magnitude & 0x7FFFFFU) | 0x800000U, shift);  // A subnormal.
  }
  if (code == 0 && !type.negative_zero) return 0;
  return code | ((BitCast<uint32_t>(value) >> 31) << (type.width - 1));
}

// RoundTo for a float of 8 bits or fewer, without branches. Adding a power of two whose last place
// is the type's spacing at that magnitude makes the adder do the rounding, for subnormals too.
SAMESEED_PORTABLE uint32_t RoundByAdding(const NarrowFloat& type, float value) {
  const uint32_t dropped = 23 - type.mantissa_bits;
  const uint32_t least_normal = (128 - type.bias) << 23;
  const uint32_t magnitude = Least(MagnitudeBits(value), BitCast<uint32_t>(type.max));
  const uint32_t power = Most(magnitude & 0x7F800000U, least_normal);
  const uint32_t addend = power + (dropped << 23);
  const uint32_t spacings =
      BitCast<uint32_t>(BitCast<float>(magnitude) + BitCast<float>(addend)) - addend;
  const uint32_t code = spacings + ((power - least_normal) >> dropped);
  const uint32_t sign = BitCast<uint32_t>(value) >> (32 - type.width) & 1U << (type.width - 1);
  return code == 0 && !type.negative_zero ? 0 : code | sign;
}

// RoundTo(kBf16, value) for values that do not overflow, in fewer operations.
SAMESEED_PORTABLE uint32_t RoundToBf16(float value) {
  const auto bits = BitCast<uint32_t>(value);
  return (bits + 0x7FFFU + ((bits >> 16) & 1)) >> 16;
}

// Whether `value` is NaN or would round to more than type.max.
SAMESEED_PORTABLE bool Overflows(const NarrowFloat& type, float value) {
  const uint32_t dropped = 23 - type.mantissa_bits;
  return ShiftRightToEven(MagnitudeBits(value), dropped) > BitCast<uint32_t>(type.max) >> dropped;
}

// The value of a finite code of a floating-point type.
SAMESEED_PORTABLE float Widen(const NarrowFloat& type, uint32_t code) {
  const uint32_t sign = (code >> (type.width - 1)) << 31;
  const uint32_t magnitude = code & ((1U << (type.width - 1)) - 1);
  // Read as an f32, the code is right but for the difference of the biases, subnormals included.
  const auto unscaled = BitCast<float>(sign | (magnitude << (23 - type.mantissa_bits)));
  return unscaled * BitCast<float>((254 - type.bias) << 23);
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_ROUNDING_H_
