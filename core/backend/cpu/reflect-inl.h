// Householder reflections over vectors. Lanes are columns, so each sum runs down its rows in the
// written order whatever the vector width. Included once for each instruction set, and so without a
// guard.
#include <hwy/highway.h>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Takes kVectors vectors' worth of a panel's columns, from `column` on.
template <bool kUpdate, bool kSum, size_t kVectors, typename D>
void ReflectColumns(D d, float* HWY_RESTRICT panel, size_t rows, size_t width, size_t column,
                    const float* HWY_RESTRICT last, const float* HWY_RESTRICT next,
                    Reflection& reflection) {
  hn::Vec<D> sums[kVectors];
  hn::Vec<D> weights[kVectors];
  HWY_UNROLL(8)
  for (size_t k = 0; k < kVectors; ++k) {
    sums[k] = hn::LoadU(d, reflection.sums + column + k * hn::Lanes(d));
    weights[k] = hn::LoadU(d, reflection.weights + column + k * hn::Lanes(d));
  }
  for (size_t i = 0; i < rows; ++i) {
    const auto updating = hn::Set(d, kUpdate ? last[i] : 0);
    const auto summing = hn::Set(d, kSum ? next[i] : 0);
    HWY_UNROLL(8)
    for (size_t k = 0; k < kVectors; ++k) {
      float* at = panel + i * width + column + k * hn::Lanes(d);
      auto entries = hn::LoadU(d, at);
      if (kUpdate) {
        entries = hn::MulAdd(weights[k], updating, entries);
        hn::StoreU(entries, d, at);
      }
      if (kSum) sums[k] = hn::MulAdd(summing, entries, sums[k]);
    }
  }
  HWY_UNROLL(8)
  for (size_t k = 0; k < kVectors; ++k)
    hn::StoreU(sums[k], d, reflection.sums + column + k * hn::Lanes(d));
}

// A panel's width is a sum of powers of two, each of which has a loop of its own.
template <bool kUpdate, bool kSum, size_t kColumns>
void ReflectPass(float* panel, size_t rows, size_t width, const float* last, const float* next,
                 Reflection& reflection) {
  if ((width & kColumns) != 0) {
    constexpr hn::CappedTag<float, kColumns> kTag;
    ReflectColumns<kUpdate, kSum, kColumns / hn::MaxLanes(kTag)>(
        kTag, panel, rows, width, width & ~(2 * kColumns - 1), last, next, reflection);
  }
  if constexpr (kColumns > 1)
    ReflectPass<kUpdate, kSum, kColumns / 2>(panel, rows, width, last, next, reflection);
}

inline void Reflect(float* panel, size_t rows, size_t width, const float* last, const float* next,
                    Reflection& reflection) {
  const auto pass = last == nullptr   ? ReflectPass<false, true, kPanelWidth>
                    : next == nullptr ? ReflectPass<true, false, kPanelWidth>
                                      : ReflectPass<true, true, kPanelWidth>;
  // A narrow panel's loops take turns on rows that stay in the cache.
  const size_t most = width == kPanelWidth ? rows : 256;
  for (size_t first = 0; first < rows; first += most) {
    pass(panel + first * width, HWY_MIN(most, rows - first), width,
         last != nullptr ? last + first : nullptr, next != nullptr ? next + first : nullptr,
         reflection);
  }
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
