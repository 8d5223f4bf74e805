// Moments and histograms over vectors. Included once for each instruction set, and so without a
// guard.
#include <hwy/highway.h>

#include <algorithm>
#include <cmath>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Where a block's exponents are close together, f64 holds the sum of its values exactly, and two of
// them the sum of their squares: one rounds to a grid, and the other keeps what that leaves out.
inline BlockMoments MomentsOf(const float* values) {
  const hn::ScalableTag<float> floats;
  const hn::ScalableTag<uint32_t> words;
  auto least = hn::LoadU(floats, values);
  auto most = least;
  auto under_smallest = hn::Set(words, UINT32_MAX);  // Zeros wrap round, and so do not count.
  HWY_UNROLL(4)
  for (size_t i = 0; i < kMomentsBlock; i += hn::Lanes(floats)) {
    const auto loaded = hn::LoadU(floats, values + i);
    least = hn::Min(least, loaded);
    most = hn::Max(most, loaded);
    under_smallest =
        hn::Min(under_smallest, hn::Sub(hn::BitCast(words, hn::Abs(loaded)), hn::Set(words, 1)));
  }
  BlockMoments block = {hn::GetLane(hn::MinOfLanes(floats, least)),
                        hn::GetLane(hn::MaxOfLanes(floats, most))};
  const uint32_t top =
      std::max(format::MagnitudeBits(block.least), format::MagnitudeBits(block.most)) >> 23;
  block.shift = std::max<uint32_t>(top, 21) - 21;
  block.exact =
      std::max<uint32_t>(hn::GetLane(hn::MinOfLanes(words, under_smallest)) >> 23, 1) > block.shift;
  if (!block.exact) return block;

  using format::elementary_internal::PowerOfTwo;
  constexpr size_t kWays = 4;
  const hn::ScalableTag<double> d;
  const int unit = static_cast<int>(block.shift) - 149;
  const auto start = hn::Set(d, PowerOfTwo(2 * unit + 44 + 52));
  hn::Vec<decltype(d)> sums[kWays];
  hn::Vec<decltype(d)> high[kWays];
  hn::Vec<decltype(d)> low[kWays];
  HWY_UNROLL(4)
  for (size_t way = 0; way < kWays; ++way) {
    sums[way] = low[way] = hn::Zero(d);
    high[way] = start;
  }
  for (size_t i = 0; i < kMomentsBlock; i += kWays * hn::Lanes(d)) {
    HWY_UNROLL(4)
    for (size_t way = 0; way < kWays; ++way) {
      const auto value = hn::PromoteTo(
          d, hn::LoadU(hn::Rebind<float, decltype(d)>(), values + i + way * hn::Lanes(d)));
      const auto next = hn::MulAdd(value, value, high[way]);
      sums[way] = hn::Add(sums[way], value);
      low[way] = hn::Add(low[way], hn::MulAdd(value, value, hn::Sub(high[way], next)));
      high[way] = next;
    }
  }
  high[0] = hn::Sub(high[0], start);
  HWY_UNROLL(4)
  for (size_t way = 1; way < kWays; ++way) {
    sums[0] = hn::Add(sums[0], sums[way]);
    high[0] = hn::Add(high[0], hn::Sub(high[way], start));
    low[0] = hn::Add(low[0], low[way]);
  }
  block.sum = static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(d, sums[0])) * PowerOfTwo(-unit));
  const __int128 coarse =
      static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(d, high[0])) * PowerOfTwo(-2 * unit - 44));
  block.squares = (coarse << 44) + static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(d, low[0])) *
                                                        PowerOfTwo(-2 * unit));
  return block;
}

inline void BinsOf(const float* values, const Binning binning, int32_t* out) {
  const hn::ScalableTag<double> d;
  const hn::Rebind<int32_t, decltype(d)> integers;
  HWY_UNROLL(4)
  for (size_t i = 0; i < kMomentsBlock; i += hn::Lanes(d)) {
    const auto value = hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, decltype(d)>(), values + i));
    const auto place =
        hn::Mul(hn::Sub(value, hn::Set(d, binning.min)), hn::Set(d, binning.density));
    hn::StoreU(
        hn::DemoteTo(integers, hn::Min(hn::Max(place, hn::Zero(d)), hn::Set(d, binning.last))),
        integers, out + i);
  }
}

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
