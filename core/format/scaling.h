// Dynamic fp8 scaling: the scale of a group, and the group of an element.
#ifndef SAMESEED_CORE_FORMAT_SCALING_H_
#define SAMESEED_CORE_FORMAT_SCALING_H_

#include "core/format/portable.h"
#include "core/format/rounding.h"

namespace sameseed::format {

inline constexpr uint64_t kScalingBlock = 128;

// What a group's values are multiplied by before rounding. Its companion holds 1.0f / scale.
SAMESEED_PORTABLE float ScaleFor(const NarrowFloat& type, float amax) {
  const double divisor = amax > 1e-12 ? static_cast<double>(amax) : 1e-12;
  return static_cast<float>(static_cast<double>(type.max) / divisor);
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
