// The normal distribution's inverse CDF, as one polynomial for each octave of tail probability.
#ifndef SAMESEED_CORE_FORMAT_QUANTILE_H_
#define SAMESEED_CORE_FORMAT_QUANTILE_H_

#include "core/format/portable.h"

namespace sameseed::format {

inline constexpr int kQuantileRows = 109;
inline constexpr int kQuantileTerms = 8;
inline constexpr uint32_t kHalfBits = 0x3F000000U;
inline constexpr uint32_t kOneBits = 0x3F800000U;
inline constexpr uint32_t kMantissaMask = 0x007FFFFFU;

// Stored term by term, so that neighbouring rows of one term fill a vector register. Rows past
// kQuantileRows are padding for such loads.
struct QuantileTable {
  SAMESEED_PORTABLE uint32_t At(int term, uint32_t row) const { return bits[term][row]; }

  uint32_t bits[kQuantileTerms][128];
};

constexpr QuantileTable MakeQuantileTable() {
  constexpr uint32_t kRowMajor[kQuantileRows * kQuantileTerms] = {
#include "core/format/quantile_table.inc"
  };
  QuantileTable table = {};
  for (int i = 0; i < kQuantileRows * kQuantileTerms; ++i) {
    table.bits[i % kQuantileTerms][i / kQuantileTerms] = kRowMajor[i];
  }
  return table;
}

inline constexpr QuantileTable kQuantileTable = MakeQuantileTable();

// The z >= 0 whose upper tail holds probability p, for p in (2^-110, 0.5]. It is +0 at 0.5 and
// never falls as p does. `table` is kQuantileTable, or its numbers in another order.
template <typename Table>
SAMESEED_PORTABLE float TailQuantile(const Table& table, float p) {
  const uint32_t depth = kHalfBits - BitCast<uint32_t>(p);
  const uint32_t row = depth >> 23;
  const float x = BitCast<float>((depth & kMantissaMask) | kOneBits) - 1.0F;
  auto z = BitCast<float>(table.At(kQuantileTerms - 1, row));
  for (int term = kQuantileTerms - 2; term >= 0; --term) {
    z = Fma(z, x, BitCast<float>(table.At(term, row)));
  }
  return z;
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_QUANTILE_H_
