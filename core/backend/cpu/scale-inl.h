// format/scaling.h over vectors. Included once for each instruction set, and so without a guard.
#include <hwy/highway.h>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <bool kDivides>
void ScaleRuns(uint32_t* values, size_t count, const float* factors, size_t width) {
  const hn::ScalableTag<uint32_t> d;
  const hn::ScalableTag<float> floats;
  const size_t whole = width - width % hn::Lanes(d);
  for (size_t first = 0; first < count; first += width, ++factors) {
    const auto factor = hn::Set(floats, *factors);
    for (size_t i = first; i < first + whole; i += hn::Lanes(d)) {
      const auto value = hn::BitCast(floats, hn::LoadU(d, values + i));
      const auto scaled =
          kDivides ? hn::Add(hn::Div(value, factor), hn::Zero(floats)) : hn::Mul(value, factor);
      hn::StoreU(hn::BitCast(d, scaled), d, values + i);
    }
    if (whole < width)
      ScalarKernels().scale(kDivides, values + first + whole, width - whole, factors, width);
  }
}

inline void Scale(bool divides, uint32_t* values, size_t count, const float* factors,
                  size_t width) {
  (divides ? ScaleRuns<true> : ScaleRuns<false>)(values, count, factors, width);
}

// With its rule and its length known, the compiler vectorizes this.
template <format::ScaleRule kRule>
HWY_FLATTEN void ScalesByRule(const format::NarrowFloat type, float global, GroupScales& groups) {
  for (size_t i = 0; i < kScalesAtOnce; ++i) {
    const format::GroupScale scale =
        ScaleOf(kRule, type, format::BitCast<float>(groups.amax[i]), global);
    groups.stored[i] = scale.stored;
    groups.factors[i] = scale.factor;
  }
}

inline void ScalesOf(format::ScaleRule rule, const format::NarrowFloat& type, float global,
                     GroupScales& groups) {
  using format::ScaleRule;
  switch (rule) {
    case ScaleRule::kMxFloor:
      return ScalesByRule<ScaleRule::kMxFloor>(type, global, groups);
    case ScaleRule::kMxRceil:
      return ScalesByRule<ScaleRule::kMxRceil>(type, global, groups);
    case ScaleRule::kMxCompressed:
      return ScalesByRule<ScaleRule::kMxCompressed>(type, global, groups);
    case ScaleRule::kNvfp4:
      return ScalesByRule<ScaleRule::kNvfp4>(type, global, groups);
    case ScaleRule::kNvfp4Compressed:
      return ScalesByRule<ScaleRule::kNvfp4Compressed>(type, global, groups);
    case ScaleRule::kCompressed:
      return ScalesByRule<ScaleRule::kCompressed>(type, global, groups);
    case ScaleRule::kCompressedBf16:
      return ScalesByRule<ScaleRule::kCompressedBf16>(type, global, groups);
    case ScaleRule::kCompressedF16:
      return ScalesByRule<ScaleRule::kCompressedF16>(type, global, groups);
    default:  // The other rules have few groups.
      return ScalarKernels().scales_of(rule, type, global, groups);
  }
}

inline WordExtremes Extremes(const uint32_t* words, size_t count) {
  const hn::ScalableTag<uint32_t> d;
  const size_t lanes = hn::Lanes(d);
  if (count < lanes) return ScalarKernels().extremes(words, count);
  auto least = hn::LoadU(d, words + count - lanes);  // Reading a word twice does no harm.
  auto most = least;
  for (size_t i = 0; i + lanes < count; i += lanes) {
    const auto loaded = hn::LoadU(d, words + i);
    least = hn::Min(least, loaded);
    most = hn::Max(most, loaded);
  }
  return {hn::GetLane(hn::MinOfLanes(d, least)), hn::GetLane(hn::MaxOfLanes(d, most))};
}

// Finds the extremes of kRuns runs of kWidth words. Each run has an equal share of the lanes, in
// order, so with as many runs as lanes each has just one.
template <size_t kWidth, size_t kRuns, typename V>
HWY_INLINE void FoldRuns(const uint32_t* words, V& least, V& most) {
  const hn::ScalableTag<uint32_t> d;
  if constexpr (kRuns == 1) {
    least = most = hn::LoadU(d, words);
    HWY_UNROLL(8)
    for (size_t i = hn::MaxLanes(d); i < kWidth; i += hn::MaxLanes(d)) {
      least = hn::Min(least, hn::LoadU(d, words + i));
      most = hn::Max(most, hn::LoadU(d, words + i));
    }
  } else {
    V later_least;
    V later_most;
    FoldRuns<kWidth, kRuns / 2>(words, least, most);
    FoldRuns<kWidth, kRuns / 2>(words + kRuns / 2 * kWidth, later_least, later_most);
    least = hn::Min(hn::ConcatEven(d, later_least, least), hn::ConcatOdd(d, later_least, least));
    most = hn::Max(hn::ConcatEven(d, later_most, most), hn::ConcatOdd(d, later_most, most));
  }
}

template <size_t kWidth>
void ExtremesOfRuns(const uint32_t* words, size_t runs, uint32_t* least, uint32_t* most) {
  constexpr hn::ScalableTag<uint32_t> kTag;
  for (size_t i = 0; i < runs; i += hn::MaxLanes(kTag)) {
    auto low = hn::Zero(kTag);
    auto high = low;
    FoldRuns<kWidth, hn::MaxLanes(kTag)>(words + i * kWidth, low, high);
    hn::StoreU(low, kTag, least + i);
    hn::StoreU(high, kTag, most + i);
  }
}

inline void RunExtremes(const uint32_t* words, size_t runs, size_t width, uint32_t* least,
                        uint32_t* most) {
  if (width == 128) return ExtremesOfRuns<128>(words, runs, least, most);
  (width == 16 ? ExtremesOfRuns<16> : ExtremesOfRuns<32>)(words, runs, least, most);
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
