#include "core/plan/encoding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "absl/strings/strip.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

using Groups = ScalingInfo::Groups;

// How many elements a scaling group spans along an axis.
uint64_t GroupSpan(Groups groups, const Shape& shape, size_t axis) {
  const size_t from_end = shape.size() - axis;
  if (groups == Groups::kBlocks) return from_end <= 2 ? 128 : 1;
  if (groups != Groups::kTensor && from_end > 1) return 1;
  if (groups >= Groups::kOf32)
    return groups == Groups::kOf32 ? 32 : groups == Groups::kOf16 ? 16 : 128;
  return std::max<uint64_t>(shape[axis], 1);
}

Region ScalesRegion(Groups groups, const Shape& shape, const Slice& slice, bool carries_share) {
  Region region = {Dtype::kF32, {}, {}, carries_share, {}};
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    const uint64_t span = GroupSpan(groups, shape, axis);
    const bool row = groups == Groups::kRows && axis + 1 == slice.size();
    uint64_t size = CeilDivide(shape[axis], span);
    Range owned = {CeilDivide(slice[axis].begin, span), CeilDivide(slice[axis].end, span)};
    Range touched = slice[axis].size() == 0 ? owned : Range{slice[axis].begin / span, owned.end};
    if (size == 0 && (row || groups == Groups::kTensor)) {
      size = 1;  // A group of no elements still has a scale.
      owned = touched = {0, 1};
    }
    if (groups == Groups::kTensor) {
      region.carries_share &= owned.size() > 0;
    } else {
      region.shape.push_back(size);
      region.slice.push_back(touched);
      region.owned.push_back(owned);
    }
  }
  return region;
}

bool Suits(Scaling scaling, Dtype dtype) {
  const int kind = dtype == Dtype::kI4         ? ScalingInfo::kInt4
                   : dtype == Dtype::kF4E2m1fn ? ScalingInfo::kFp4
                   : Info(dtype).is_fp8()      ? ScalingInfo::kFp8
                                               : 0;
  return scaling == Scaling::kNone ? kind <= ScalingInfo::kFp8 : (Info(scaling).takes & kind) != 0;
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

absl::Status Encoding::CheckPair() const {
  if (Suits(scaling, dtype)) return absl::OkStatus();
  if (dtype == Dtype::kF4E2m1fn)
    return BadInput("f4_e2m1fn needs an mx or nvfp4 scaling, not ", Name(scaling));
  if (dtype == Dtype::kI4)
    return BadInput("i4 needs a scaling such as group128:bf16, not ", Name(scaling));
  return BadInput(Suits(scaling, Dtype::kF8E4m3fn) ? "scaling" : Name(scaling), " needs ",
                  DtypesFor(scaling), ", not ", Info(dtype).name);
}

absl::string_view DtypesFor(Scaling scaling) {
  if (Suits(scaling, Dtype::kF8E4m3fn)) return "an fp8 dtype, such as f8_e4m3fn";
  return Suits(scaling, Dtype::kI4) ? "the dtype i4" : "the dtype f4_e2m1fn";
}

absl::Status Encoding::Check(const Shape& shape) const {
  SAMESEED_RETURN_IF_ERROR(CheckPair());
  const Groups groups = Info(scaling).groups;
  if (groups == Groups::kTensor) return absl::OkStatus();
  if (shape.size() < 2) {
    return BadInput(Name(scaling), " needs 2 or more dimensions, but the shape is ",
                    FormatShape(shape), packing() == 1 ? "; use dynamic" : "");
  }
  if (groups == Groups::kRows) return absl::OkStatus();
  const uint64_t span = GroupSpan(groups, shape, shape.size() - 1);
  if (groups != Groups::kBlocks && shape.back() % span != 0) {
    return BadInput(Name(scaling), " needs a last axis that is a multiple of ", span,
                    ", but the shape is ", FormatShape(shape));
  }
  if (scaling == Scaling::kMxBlocks && shape.back() != span)
    return BadInput("mx:blocks needs a last axis of 32, but the shape is ", FormatShape(shape));
  // One band of groups has its scales in memory at a time.
  if (shape.back() > span << 23) {
    return BadInput("the last axis is over ", Name(scaling), "'s limit of 2^",
                    std::countr_zero(span) + 23, " elements");
  }
  return absl::OkStatus();
}

absl::Status Encoding::CheckCut(const Slice& slice) const {
  if (scaling == Scaling::kMxBlocks && slice.back().size() != 32)
    return BadInput("[", FormatSlice(slice), "] cuts the last axis, which mx:blocks keeps whole");
  if (packing() == 1 || (slice.back().begin | slice.back().end) % packing() == 0)
    return absl::OkStatus();
  if (dtype == Dtype::kI4) {
    return BadInput("[", FormatSlice(slice), "] splits a word: i4 is stored in eights, so its ",
                    "last axis can be cut only at multiples of 8");
  }
  return BadInput("[", FormatSlice(slice), "] splits a byte: ", Info(dtype).name,
                  " is stored in pairs, so its last axis can be cut only at even indices");
}

Slice Encoding::Unpacked(Slice stored) const {
  if (packing() > 1)
    stored.back() = {stored.back().begin * packing(), stored.back().end * packing()};
  return stored;
}

bool Encoding::Overflows(float value) const {
  const DtypeInfo& info = Info(dtype);
  return !std::isfinite(value) || (info.bits == 16 && format::Overflows(*info.narrow, value));
}

Encoding Encoding::WithDtype(Dtype other) const {
  return {other, Suits(scaling, other) ? scaling : Scaling::kNone};
}

absl::Span<const Part> Encoding::parts() const {
  static constexpr std::array<Part, 3> kParts = {Part::kValues, Part::kScales, Part::kGlobalScale};
  return {kParts.data(), !scaled() ? 1U : has_global_scale() ? 3U : 2U};
}

std::string Encoding::NameOf(Part part, absl::string_view name) const {
  if (part == Part::kValues) return std::string(name);
  if (packing() > 1)
    absl::ConsumeSuffix(&name, scaling == Scaling::kMxBlocks ? "_blocks" : "_packed");
  return absl::StrCat(name,
                      part == Part::kScales ? Info(scaling).ending : Info(scaling).global_ending);
}

Region Encoding::RegionOf(Part part, const Shape& shape, const Slice& slice,
                          bool carries_share) const {
  if (part == Part::kValues) {
    Region region = {stored_dtype(), shape, slice, carries_share, slice};
    if (packing() == 1) return region;
    region.shape.back() /= packing();
    region.owned.back() =
        region.slice.back() = {slice.back().begin / packing(), slice.back().end / packing()};
    return region;
  }
  const ScalingInfo& info = Info(scaling);
  Region region = ScalesRegion(part == Part::kScales ? info.groups : Groups::kTensor, shape, slice,
                               carries_share);
  if (part == Part::kScales) region.dtype = info.dtype;
  if (scaling == Scaling::kMxBlocks) {
    region.shape.pop_back();
    region.slice.pop_back();
    region.owned.pop_back();
  }
  if (region.shape.empty() && Divides(info.rule)) {  // compressed-tensors stores no scalars.
    region.shape = {1};
    region.owned = region.slice = Whole(region.shape);
  }
  return region;
}

Slice Encoding::ValuesBehind(Part part, const Shape& shape, const Slice& stored) const {
  Slice values = Whole(shape);
  if (scaling == Scaling::kMxBlocks) {
    std::copy_n(stored.begin(), shape.size() - 1, values.begin());
    return values;
  }
  if (part == Part::kValues) return Unpacked(stored);
  if (part == Part::kGlobalScale || Info(scaling).groups == Groups::kTensor) return values;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const uint64_t span = GroupSpan(Info(scaling).groups, shape, axis);
    values[axis] = {stored[axis].begin * span, std::min(stored[axis].end * span, shape[axis])};
  }
  return values;
}

Slice Encoding::WholeGroups(const Shape& shape, const Slice& slice) const {
  if (!scaled()) return slice;
  if (Info(scaling).groups == Groups::kTensor) return Whole(shape);
  Slice groups = slice;
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    if (slice[axis].size() == 0) continue;
    const uint64_t span = GroupSpan(Info(scaling).groups, shape, axis);
    groups[axis] = {slice[axis].begin / span * span,
                    std::min(CeilDivide(slice[axis].end, span) * span, shape[axis])};
  }
  return groups;
}

format::GroupGrid Encoding::GridOf(const Shape& shape, const Slice& slice) const {
  format::GroupGrid grid;
  if (Info(scaling).groups == Groups::kTensor || Elements(slice) == 0) return grid;
  const size_t last = slice.size() - 1;
  grid.height = slice[last - 1].size();
  grid.width = slice[last].size();
  grid.group_height = GroupSpan(Info(scaling).groups, shape, last - 1);
  grid.group_width = GroupSpan(Info(scaling).groups, shape, last);
  grid.row_phase = slice[last - 1].begin % grid.group_height;
  grid.column_phase = slice[last].begin % grid.group_width;
  grid.groups_down = CeilDivide(grid.row_phase + grid.height, grid.group_height);
  grid.groups_across = CeilDivide(grid.column_phase + grid.width, grid.group_width);
  return grid;
}

std::vector<std::string> NamesOfScales(absl::string_view name, Dtype stored) {
  const Dtype dtype = stored == Dtype::kU8    ? Dtype::kF4E2m1fn
                      : stored == Dtype::kI32 ? Dtype::kI4
                                              : stored;
  std::vector<std::string> names;
  for (const ScalingInfo& info : AllScalings()) {
    const Encoding encoding = {dtype, info.scaling};
    if (!Suits(encoding.scaling, encoding.dtype)) continue;
    for (const Part part : encoding.parts().subspan(1))
      names.push_back(encoding.NameOf(part, name));
  }
  return names;
}

}  // namespace sameseed
