// The arithmetic that format 1 may use, spelled so that it means the same to a host compiler,
// nvcc and HIP. Plain + - * / are allowed too: every target is built with contraction off.
#ifndef SAMESEED_CORE_FORMAT_PORTABLE_H_
#define SAMESEED_CORE_FORMAT_PORTABLE_H_

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#if defined(__CUDACC__) || defined(__HIP__)
#define SAMESEED_PORTABLE __host__ __device__ inline __attribute__((always_inline))
#else
#define SAMESEED_PORTABLE inline
#endif

#if defined(__FAST_MATH__)
#error "sameseed's bits depend on IEEE 754 arithmetic: build without -ffast-math"
#endif
static_assert(FLT_EVAL_METHOD == 0, "excess floating-point precision would change the bits");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian hosts are supported");

namespace sameseed::format {

inline constexpr uint32_t kVersion = 1;
inline constexpr uint64_t kChunkElements = uint64_t{1} << 18;
inline constexpr uint32_t kSignBit = 0x80000000U;

template <typename To, typename From>
SAMESEED_PORTABLE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(to));
  return to;
}

// a * b + c, rounded once.
SAMESEED_PORTABLE float Fma(float a, float b, float c) {
#if defined(__CUDA_ARCH__)
  return __fmaf_rn(a, b, c);
#else
  return __builtin_fmaf(a, b, c);
#endif
}

// Unlike min and max instructions, this treats signed zeros alike on every processor.
SAMESEED_PORTABLE float Clamp(float value, float low, float high) {
  if (value < low) return low;
  return value > high ? high : value;
}

SAMESEED_PORTABLE uint32_t Least(uint32_t a, uint32_t b) { return a < b ? a : b; }
SAMESEED_PORTABLE uint32_t Most(uint32_t a, uint32_t b) { return a > b ? a : b; }

// The bits of |value|, which order as the magnitudes do.
SAMESEED_PORTABLE uint32_t MagnitudeBits(float value) {
  return BitCast<uint32_t>(value) & ~kSignBit;
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_PORTABLE_H_
