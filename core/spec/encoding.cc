#include "core/spec/encoding.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/strip.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

// How many elements a scaling group spans along an axis.
uint64_t GroupSpan(Scaling scaling, const Shape& shape, size_t axis) {
  const size_t from_end = shape.size() - axis;
  if (scaling == Scaling::kBlock) return from_end <= 2 ? format::kScalingBlock : 1;
  if (scaling == Scaling::kRow && from_end > 1) return 1;
  return std::max<uint64_t>(shape[axis], 1);
}

Region ScalesRegion(Scaling scaling, const Shape& shape, const Slice& slice, bool carries_share) {
  Region region = {Dtype::kF32, {}, {}, carries_share, {}};
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    const uint64_t span = GroupSpan(scaling, shape, axis);
    const bool row = scaling == Scaling::kRow && axis + 1 == slice.size();
    uint64_t size = CeilDivide(shape[axis], span);
    Range owned = {CeilDivide(slice[axis].begin, span), CeilDivide(slice[axis].end, span)};
    Range touched = slice[axis].size() == 0 ? owned : Range{slice[axis].begin / span, owned.end};
    if (size == 0 && (row || scaling == Scaling::kTensor)) {
      size = 1;  // A group of no elements still has a scale.
      owned = touched = {0, 1};
    }
    if (scaling == Scaling::kTensor) {
      region.carries_share &= owned.size() > 0;
    } else {
      region.shape.push_back(size);
      region.slice.push_back(touched);
      region.owned.push_back(owned);
    }
  }
  return region;
}

}  // namespace

uint64_t BytesOf(Dtype dtype, uint64_t elements) {
  const uint64_t bits = Info(dtype).bits;
  return elements / 8 * bits + CeilDivide(elements % 8 * bits, 8);
}

uint64_t ElementsIn(Dtype dtype, uint64_t bytes) {
  const uint64_t bits = Info(dtype).bits;
  return bytes / bits * 8 + bytes % bits * 8 / bits;
}

absl::Status Encoding::Check(const Shape& shape) const {
  if (scaling == Scaling::kNone) return absl::OkStatus();
  if (!Info(dtype).is_fp8()) {
    return BadInput("scaling needs an fp8 dtype, such as f8_e4m3fn, not ", Info(dtype).name);
  }
  if (scaling != Scaling::kTensor && shape.size() < 2) {
    return BadInput(Name(scaling), " needs 2 or more dimensions, but the shape is ",
                    FormatShape(shape), "; use dynamic");
  }
  // One band of blocks has its scales in memory at a time.
  if (scaling == Scaling::kBlock && shape.back() > uint64_t{1} << 30) {
    return BadInput("the last axis is over dynamic:block's limit of 2^30 elements");
  }
  return absl::OkStatus();
}

bool Encoding::Overflows(float value) const {
  const DtypeInfo& info = Info(dtype);
  return !std::isfinite(value) || (info.bits == 16 && format::Overflows(*info.narrow, value));
}

Encoding Encoding::WithDtype(Dtype other) const {
  return {other, Info(other).is_fp8() ? scaling : Scaling::kNone};
}

absl::Span<const Part> Encoding::parts() const {
  static constexpr std::array<Part, 2> kParts = {Part::kValues, Part::kScales};
  return {kParts.data(), scaled() ? 2U : 1U};
}

std::string Encoding::NameOf(Part part, absl::string_view name) const {
  if (part == Part::kValues) return std::string(name);
  return absl::StrCat(name, scaling == Scaling::kBlock ? "_scale_inv" : "_scale");
}

Region Encoding::RegionOf(Part part, const Shape& shape, const Slice& slice,
                          bool carries_share) const {
  if (part == Part::kScales) return ScalesRegion(scaling, shape, slice, carries_share);
  return {dtype, shape, slice, carries_share, slice};
}

Slice Encoding::WholeGroups(const Shape& shape, const Slice& slice) const {
  if (!scaled()) return slice;
  if (scaling == Scaling::kTensor) return Whole(shape);
  Slice groups = slice;
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    if (slice[axis].size() == 0) continue;
    const uint64_t span = GroupSpan(scaling, shape, axis);
    groups[axis] = {slice[axis].begin / span * span,
                    std::min(CeilDivide(slice[axis].end, span) * span, shape[axis])};
  }
  return groups;
}

format::GroupGrid Encoding::GridOf(const Shape& shape, const Slice& slice) const {
  format::GroupGrid grid;
  if (!scaled() || scaling == Scaling::kTensor || Elements(slice) == 0) return grid;
  const size_t last = slice.size() - 1;
  grid.height = slice[last - 1].size();
  grid.width = slice[last].size();
  grid.group_height = GroupSpan(scaling, shape, last - 1);
  grid.group_width = GroupSpan(scaling, shape, last);
  grid.row_phase = slice[last - 1].begin % grid.group_height;
  grid.column_phase = slice[last].begin % grid.group_width;
  grid.groups_down = CeilDivide(grid.row_phase + grid.height, grid.group_height);
  grid.groups_across = CeilDivide(grid.column_phase + grid.width, grid.group_width);
  return grid;
}

std::optional<absl::string_view> OwnerOfScales(absl::string_view name) {
  if (absl::ConsumeSuffix(&name, "_scale_inv") || absl::ConsumeSuffix(&name, "_scale")) return name;
  return std::nullopt;
}

}  // namespace sameseed
