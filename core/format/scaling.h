// Scaled dtypes: the scale of a group, and the group of an element.
#ifndef SAMESEED_CORE_FORMAT_SCALING_H_
#define SAMESEED_CORE_FORMAT_SCALING_H_

#include "core/format/portable.h"
#include "core/format/rounding.h"

namespace sameseed::format {

// How a group's amax, its greatest magnitude, becomes its scale. Each keeps the order of operations
// of the library that it follows, which docs/format.md names.
enum class ScaleRule : uint8_t {
  kDynamic,
  kPowerOfTwo,
  kCompressed,
  kMxFloor,
  kMxRceil,
  kMxCompressed,
  kNvfp4,
  kNvfp4Compressed,
  kCompressedBf16,
  kCompressedF16,
};

SAMESEED_PORTABLE bool Divides(ScaleRule rule) {
  return rule == ScaleRule::kCompressed || rule == ScaleRule::kMxCompressed ||
         rule >= ScaleRule::kNvfp4Compressed;
}

// The value that is rounded to the dtype.
SAMESEED_PORTABLE float Scaled(bool divides, float value, float factor) {
  return divides ? value / factor + 0.0F : value * factor;
}

// The factor of kDynamic.
SAMESEED_PORTABLE float ScaleFor(const NarrowFloat& type, float amax) {
  const double divisor = amax > 1e-12 ? static_cast<double>(amax) : 1e-12;
  return static_cast<float>(static_cast<double>(type.max) / divisor);
}

// The scale above all the groups' own, for the two NVFP4 rules.
SAMESEED_PORTABLE float GlobalScaleFor(ScaleRule rule, float amax) {
  constexpr float kRange = 448 * 6;
  if (rule == ScaleRule::kNvfp4) return amax / kRange < 0x1p-120F ? 1 : amax / kRange;
  const float scale = 1 / (amax < FLT_MIN ? FLT_MIN : amax) * kRange;
  return scale > FLT_MAX ? 1 : scale;
}

// The factor that goes with a stored scale. For kDynamic it can be an ulp away from ScaleFor.
SAMESEED_PORTABLE float FactorOf(ScaleRule rule, uint32_t stored, float global) {
  constexpr NarrowFloat kScaleType = kF8E4m3fn;  // A copy, which device code can refer to.
  constexpr NarrowFloat kHalf = kF16;
  switch (rule) {
    case ScaleRule::kCompressedBf16:
      return BitCast<float>(stored << 16);
    case ScaleRule::kCompressedF16:
      return Widen(kHalf, stored);
    case ScaleRule::kCompressed:
      return BitCast<float>(stored);
    case ScaleRule::kMxFloor:
      return BitCast<float>((254 - Most(stored, 1)) << 23);
    case ScaleRule::kMxRceil:
      return BitCast<float>((stored == 0 ? 127 : 254 - stored) << 23);
    case ScaleRule::kMxCompressed:
      return BitCast<float>(Most(stored << 23, 1U << 22));
    case ScaleRule::kNvfp4:
      return 1 / global / Widen(kScaleType, stored);
    case ScaleRule::kNvfp4Compressed:
      return Widen(kScaleType, stored) / global;
    default:
      return 1 / BitCast<float>(stored);
  }
}

// The code of a group's stored scale: the bits of a float, or an exponent. Choices are
// made on integers, so that compilers can vectorize them.
SAMESEED_PORTABLE uint32_t StoredScale(ScaleRule rule, const NarrowFloat& type, float amax,
                                       float global) {
  constexpr NarrowFloat kScaleType = kF8E4m3fn;
  const auto bits = BitCast<uint32_t>(amax);
  const auto ratio = BitCast<uint32_t>(amax / type.max);
  const uint32_t top = (BitCast<uint32_t>(type.max) >> 23) - 127;
  switch (rule) {
    case ScaleRule::kPowerOfTwo:
      return (bits == 0 ? 127 : Most((ratio + 0x7FFFFF) >> 23, 1)) << 23;
    case ScaleRule::kCompressed:
      return ratio == 0 ? BitCast<uint32_t>(0x1p-23F) : ratio;
    case ScaleRule::kCompressedBf16: {
      const uint32_t code = RoundToBf16(BitCast<float>(ratio));
      return code == 0 ? 0x3C00 : code;  // 2^-7.
    }
    case ScaleRule::kCompressedF16: {
      constexpr NarrowFloat kHalf = kF16;
      const uint32_t code = RoundTo(kHalf, BitCast<float>(ratio));
      return code == 0 ? 0x1400 : code;  // 2^-10.
    }
    case ScaleRule::kMxFloor:
      return Most(bits >> 23, top) - top;
    case ScaleRule::kMxRceil:
      return ratio <= 1U << 22 ? 0 : (ratio + 0x7FFFFF) >> 23;
    case ScaleRule::kMxCompressed:
      return Most((bits + (1U << 21)) >> 23, top) - top;
    case ScaleRule::kNvfp4:
      return Most(RoundByAdding(kScaleType, BitCast<float>(ratio) / global), 0x08);  // 2^-6.
    case ScaleRule::kNvfp4Compressed: {
      const uint32_t code = RoundByAdding(kScaleType, BitCast<float>(ratio) * global);
      return code == 0 ? 0x20 : code;  // 2^-3.
    }
    default:
      return BitCast<uint32_t>(1 / ScaleFor(type, amax));
  }
}

struct GroupScale {
  uint32_t stored;
  float factor;
};

// `global` matters only to the NVFP4 rules.
SAMESEED_PORTABLE GroupScale ScaleOf(ScaleRule rule, const NarrowFloat& type, float amax,
                                     float global) {
  const uint32_t stored = StoredScale(rule, type, amax, global);
  return {stored,
          rule == ScaleRule::kDynamic ? ScaleFor(type, amax) : FactorOf(rule, stored, global)};
}

// Sees a slice as a stack of height x width matrices under a grid of groups, and numbers the
// groups that it touches in row-major order. The default is one group that holds everything.
struct GroupGrid {
  uint64_t height = 1;
  uint64_t width = uint64_t{1} << 62;
  uint64_t group_height = 1;
  uint64_t group_width = uint64_t{1} << 62;
  uint64_t row_phase = 0;  // Where the slice starts within its first group.
  uint64_t column_phase = 0;
  uint64_t groups_down = 1;
  uint64_t groups_across = 1;
};

struct GroupRun {
  uint64_t group;
  uint64_t length;  // How many consecutive elements of the slice, from this one on, share it.
};

// `index` counts elements within the slice.
SAMESEED_PORTABLE GroupRun GroupAt(const GroupGrid& grid, uint64_t index) {
  const uint64_t line = index / grid.width;
  const uint64_t column = index % grid.width;
  const uint64_t band = line / grid.height * grid.groups_down +
                        (line % grid.height + grid.row_phase) / grid.group_height;
  const uint64_t across = (column + grid.column_phase) / grid.group_width;
  const uint64_t end = (across + 1) * grid.group_width - grid.column_phase;
  return {band * grid.groups_across + across, (end < grid.width ? end : grid.width) - column};
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_SCALING_H_
