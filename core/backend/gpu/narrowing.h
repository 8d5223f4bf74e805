// Rounding values to a narrow dtype a word at a time. The codes are those of format::RoundTo, with
// the first value's in the lowest bits.
#ifndef SAMESEED_CORE_BACKEND_GPU_NARROWING_H_
#define SAMESEED_CORE_BACKEND_GPU_NARROWING_H_

#include "core/backend/gpu/primitives.h"

namespace sameseed::gpu {

// The codes of two values that do not overflow.
template <Packing kPacking>
SAMESEED_PORTABLE uint32_t RoundPair(const format::NarrowFloat& type, float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  if constexpr (kPacking == Packing::kBf16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
#else
  return kPacking == Packing::kBf16 ? format::RoundToBf16(first) | format::RoundToBf16(second) << 16
                                    : RoundTo(type, first) | RoundTo(type, second) << 16;
#endif
}

// Byte kByte of each of four words.
template <uint32_t kByte>
SAMESEED_PORTABLE uint32_t GatherBytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
#if defined(__CUDA_ARCH__)
  constexpr uint32_t kPair = 0x40 + 0x11 * kByte;
  return __byte_perm(__byte_perm(a, b, kPair), __byte_perm(c, d, kPair), 0x5410);
#else
  return ByteOf(a, kByte) | ByteOf(b, kByte) << 8 | ByteOf(c, kByte) << 16 | ByteOf(d, kByte) << 24;
#endif
}

// The lowest bytes of what `code` gives for four values that lie kStep apart.
template <uint32_t kStep, typename Code>
SAMESEED_PORTABLE uint32_t FourCodes(const float* values, Code code) {
  return GatherBytes<0>(code(values[0]), code(values[kStep]), code(values[2 * kStep]),
                        code(values[3 * kStep]));
}

// The signs of four values that lie kStep apart, at the top of each byte.
template <uint32_t kStep>
SAMESEED_PORTABLE uint32_t FourSigns(const float* values) {
  const auto bits = [&](uint32_t i) { return format::BitCast<uint32_t>(values[i * kStep]); };
  return GatherBytes<3>(bits(0), bits(1), bits(2), bits(3)) & 0x80808080U;
}

// The code of a value's magnitude, in the lowest byte. As in format::RoundByAdding, adding a power
// of two does the rounding. The sum's mantissa then counts the type's spacings, and its exponent
// gives the rest of the code but for a constant. That constant is even, so it can ride in the
// addend's mantissa without moving a tie.
SAMESEED_PORTABLE uint32_t MagnitudeCode(const format::NarrowFloat& type, float value) {
  using format::BitCast;
  const uint32_t dropped = 23 - type.mantissa_bits;
  const uint32_t constant = (0 - ((128 - type.bias + dropped) << type.mantissa_bits)) & 255;
  const float magnitude = fminf(fabsf(value), type.max);
  const uint32_t power = format::Most((BitCast<uint32_t>(magnitude) & 0x7F800000U) | constant,
                                      (128 - type.bias) << 23 | constant);
  const auto sum = BitCast<uint32_t>(
      format::Fma(BitCast<float>(power), BitCast<float>((127 + dropped) << 23), magnitude));
  return sum + (sum >> dropped);
}

SAMESEED_PORTABLE uint32_t RoundFourToFp8(const format::NarrowFloat& type, const float* values) {
  const uint32_t codes =
      FourCodes<1>(values, [&](float value) { return MagnitudeCode(type, value); });
  // The top bit of each byte of this sum says whether that code may have a sign.
  const uint32_t may_be_negative = codes + (type.negative_zero ? 0x80808080U : 0x7F7F7F7FU);
  return codes | (FourSigns<1>(values) & may_be_negative);
}

SAMESEED_PORTABLE uint32_t RoundEightToFp4(const float* values) {
  const auto code = [](float value) {
    constexpr format::NarrowFloat kType = format::kF4E2m1fn;
    return MagnitudeCode(kType, value);
  };
  return FourCodes<2>(values, code) | FourSigns<2>(values) >> 4 |
         FourCodes<2>(values + 1, code) << 4 | FourSigns<2>(values + 1);
}

SAMESEED_PORTABLE uint32_t RoundEightToI4(const float* values) {
  const auto code = [](float value) {
    return format::BitCast<uint32_t>(fminf(fmaxf(value, -8), 7) + format::kI4Addend);
  };
  return FourCodes<2>(values, code) | FourCodes<2>(values + 1, code) << 4;
}

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_NARROWING_H_
