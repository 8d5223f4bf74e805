// The exact sum of the squares of f32 values, which no order of adding can change.
#ifndef SAMESEED_CORE_FORMAT_SQUARE_SUM_H_
#define SAMESEED_CORE_FORMAT_SQUARE_SUM_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "core/format/portable.h"

namespace sameseed::format {

class SquareSum {
 public:
  // The value is finite. It may be called 2^60 times.
  void Add(float value) {
    const auto bits = BitCast<uint32_t>(value);
    const uint32_t biased = bits >> 23 & 0xFF;
    const uint64_t mantissa = (bits & 0x7FFFFF) | (biased != 0 ? 0x800000 : 0);
    const uint32_t exponent = std::max(biased, 1U);
    bins_[exponent / 8] += mantissa * mantissa << (2 * (exponent % 8));
  }

  void Add(const SquareSum& other) {
    for (size_t bin = 0; bin < bins_.size(); ++bin) bins_[bin] += other.bins_[bin];
  }

  // The square root of the sum, once that has been rounded to f64.
  double Norm() const {
    auto digits = bins_;
    int bin = 0;
    for (; bin < 31; ++bin) {
      digits[bin + 1] += digits[bin] >> 16;
      digits[bin] &= 0xFFFF;
    }
    unsigned __int128 leading = digits[bin];
    while (bin > 0 && leading >> 96 == 0) leading = leading << 16 | digits[--bin];
    // The digits that are left can only break a tie.
    for (int lower = 0; lower < bin; ++lower) leading |= digits[lower] != 0 ? 1 : 0;
    return std::sqrt(std::ldexp(static_cast<double>(leading), 16 * bin - 300));
  }

 private:
  std::array<unsigned __int128, 32> bins_ = {};  // Bin b counts in units of 2^(16 b - 300).
};

// An element of a group of that norm, once the group is scaled to the norm `to`.
inline float Normalized(float value, double norm, double to) {
  return norm == 0 ? value : static_cast<float>(value / norm * to);
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_SQUARE_SUM_H_
