// ReflectColumns over vectors. Lanes are columns, so each sum runs down its rows in the written
// order whatever the vector width. Included once for each instruction set, and so without a guard.
#include <hwy/highway.h>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// One pass over the panel finishes a reflection and takes the sums for the next.
template <bool kUpdate, bool kSum, typename V, size_t kVectors>
HWY_INLINE void ReflectPass(float* HWY_RESTRICT panel, size_t rows, const float* HWY_RESTRICT last,
                            Reflector next, V (&weights)[kVectors]) {
  const hn::ScalableTag<float> d;
  V sums[kVectors];
  HWY_UNROLL(8)
  for (size_t k = 0; k < kVectors; ++k) sums[k] = hn::Zero(d);
  for (size_t i = 0; i < rows; ++i) {
    const V updating = hn::Set(d, kUpdate ? last[i] : 0);
    const V summing = hn::Set(d, kSum ? next.v[i] : 0);
    HWY_UNROLL(8)
    for (size_t k = 0; k < kVectors; ++k) {
      float* at = panel + i * kPanelWidth + k * hn::Lanes(d);
      V entries = hn::LoadU(d, at);
      if (kUpdate) {
        entries = hn::MulAdd(weights[k], updating, entries);
        hn::StoreU(entries, d, at);
      }
      if (kSum) sums[k] = hn::MulAdd(summing, entries, sums[k]);
    }
  }
  HWY_UNROLL(8)
  for (size_t k = 0; k < kVectors; ++k)
    weights[k] = hn::Neg(hn::Mul(sums[k], hn::Set(d, next.tau)));
}

inline void Reflect(float* panel, size_t rows, const Reflector* reflectors, size_t count) {
  using D = hn::ScalableTag<float>;
  hn::Vec<D> weights[kPanelWidth / hn::MaxLanes(D())];
  ReflectPass<false, true>(panel, rows, nullptr, reflectors[0], weights);
  for (size_t k = 1; k < count; ++k) {
    ReflectPass<true, true>(panel, rows, reflectors[k - 1].v, reflectors[k], weights);
  }
  ReflectPass<true, false>(panel, rows, reflectors[count - 1].v, {nullptr, 0}, weights);
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
