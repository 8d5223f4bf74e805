// Integer helpers for sizes.
#ifndef SAMESEED_CORE_BASE_ARITHMETIC_H_
#define SAMESEED_CORE_BASE_ARITHMETIC_H_

#include <cstdint>

namespace sameseed {

constexpr uint64_t CeilDivide(uint64_t a, uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

// For totals over many tensors, which may pass 2^64 and are only compared with limits.
constexpr uint64_t SaturatingAdd(uint64_t a, uint64_t b) { return a + b < a ? UINT64_MAX : a + b; }

constexpr uint64_t SaturatingMultiply(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_ARITHMETIC_H_
