#include "core/index/shape.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/arithmetic.h"
#include "core/base/numbers.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

absl::string_view Unbracket(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.size() >= 2 && ((text.front() == '[' && text.back() == ']') ||
                           (text.front() == '(' && text.back() == ')'))) {
    text = absl::StripAsciiWhitespace(text.substr(1, text.size() - 2));
  }
  return text;
}

// The items of a comma-separated list, which may end in a comma.
std::vector<absl::string_view> Items(absl::string_view text) {
  if (text.empty()) return {};
  std::vector<absl::string_view> items = absl::StrSplit(text, absl::MaxSplits(',', kMaxRank + 1));
  for (absl::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  if (items.size() > 1 && items.back().empty()) items.pop_back();
  return items;
}

}  // namespace

std::vector<absl::string_view> ListItems(absl::string_view text) { return Items(Unbracket(text)); }

absl::Status CheckShape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return BadInput("the shape is over the limit of ", kMaxRank, " dimensions");
  }
  // Empty axes count as 1, so that no stride of an empty tensor overflows either.
  uint64_t elements = 1;
  for (const uint64_t size : shape) {
    elements = SaturatingMultiply(elements, std::max<uint64_t>(size, 1));
  }
  if (elements > kMaxElements) {
    return BadInput(FormatShape(shape), " is over the limit of 2^60 elements a tensor");
  }
  return absl::OkStatus();
}

absl::Status CheckSlice(const Slice& slice, const Shape& shape) {
  if (slice.size() != shape.size()) {
    return BadInput("the slice has ", slice.size(), " axes, but the shape ", FormatShape(shape),
                    " has ", shape.size(),
                    slice.size() > shape.size() ? "; leave out trailing axes" : "");
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [begin, end] = slice[axis];
    if (std::max(begin, end) > shape[axis]) {
      return BadInput(begin, ":", end, " overruns axis ", axis, " of ", FormatShape(shape));
    }
    if (begin > end) return BadInput(begin, ":", end, " ends before it begins");
  }
  return absl::OkStatus();
}

absl::StatusOr<Axes> ResolveAxes(const Axes& axes, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  Axes resolved;
  for (const int64_t given : axes) {
    const int64_t axis = given < 0 ? given + count : given;
    if (axis < 0 || axis >= count)
      return BadInput("there is no axis ", given, " among ", Count(rank, "dimension"));
    if (std::ranges::count(resolved, axis) > 0) return BadInput("axis ", axis, " is named twice");
    resolved.push_back(axis);
  }
  return resolved;
}

uint64_t Elements(const Shape& shape) {
  uint64_t elements = 1;
  for (const uint64_t size : shape) elements *= size;
  return elements;
}

uint64_t Elements(const Slice& slice) {
  uint64_t elements = 1;
  for (const Range& range : slice) elements *= range.size();
  return elements;
}

Slice Whole(const Shape& shape) {
  Slice slice;
  for (const uint64_t size : shape) slice.push_back({0, size});
  return slice;
}

Shape LocalShape(const Slice& slice) {
  Shape shape;
  for (const Range& range : slice) shape.push_back(range.size());
  return shape;
}

Slice Intersect(const Slice& a, const Slice& b) {
  Slice both;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const uint64_t begin = std::max(a[axis].begin, b[axis].begin);
    both.push_back({begin, std::max(begin, std::min(a[axis].end, b[axis].end))});
  }
  return both;
}

Shape Coordinates(const Shape& shape, uint64_t index) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return coordinates;
}

absl::StatusOr<Shape> ParseShape(absl::string_view text) {
  std::string list(Unbracket(text));
  if (absl::StrContains(list, '*')) {
    return BadInput(Excerpt(text),
                    " could be a product or two sizes; multiply it out, or use commas");
  }
  // Without commas an x separates, so 0x4 is the empty shape [0, 4]; "0x4," is hexadecimal.
  if (!absl::StrContains(list, ',')) {
    if (absl::StartsWithIgnoreCase(list, "0x") && list.size() > 3 &&
        list.find_first_of("xX", 2) == std::string::npos) {
      return BadInput(Excerpt(text), " could be hexadecimal or two sizes; use commas");
    }
    list = absl::StrReplaceAll(list, {{"x", ","}, {"X", ","}, {"\u00d7", ","}});
    if (absl::EndsWith(list, ",")) list += ',';  // "4x" lacks a size; "4," does not.
  }
  Shape shape;
  for (const absl::string_view item : Items(list)) {
    if (shape.size() > kMaxRank) break;
    const absl::StatusOr<uint64_t> size = ParseUint64(item);
    if (!size.ok()) return BadInput(size.status().message(), "; write a shape like 4096,4096");
    shape.push_back(*size);
  }
  SAMESEED_RETURN_IF_ERROR(CheckShape(shape));
  return shape;
}

std::string FormatShape(const Shape& shape) { return "[" + absl::StrJoin(shape, ", ") + "]"; }

std::string FormatSlice(const Slice& slice) {
  return absl::StrJoin(slice, ",", [](std::string* out, const Range& range) {
    absl::StrAppend(out, range.begin, ":", range.end);
  });
}

absl::StatusOr<SlicePattern> SlicePattern::Parse(absl::string_view text) {
  if (absl::StrContains(text, '-')) {
    return BadInput("negative indices are not supported; count from the start of the axis");
  }
  SlicePattern pattern;
  for (const absl::string_view item : ListItems(text)) {
    const std::vector<absl::string_view> ends = absl::StrSplit(item, ':');
    if (ends.size() > 2) return BadInput("steps are not supported; write each axis as BEGIN:END");
    if (item.empty()) return BadInput("an axis is blank; write \":\" for the whole of it");
    const absl::string_view begin = absl::StripAsciiWhitespace(ends.front());
    const absl::string_view end = absl::StripAsciiWhitespace(ends.back());
    Axis axis = {.range = {}, .open_ended = end.empty()};
    if (!begin.empty()) {
      SAMESEED_ASSIGN_OR_RETURN(axis.range.begin, ParseUint64(begin));
    }
    if (!end.empty()) {
      SAMESEED_ASSIGN_OR_RETURN(axis.range.end, ParseUint64(end));
    }
    if (ends.size() == 1) axis.range.end = SaturatingAdd(axis.range.end, 1);
    pattern.axes_.push_back(axis);
  }
  return pattern;
}

absl::StatusOr<Slice> SlicePattern::Of(const Shape& shape) const {
  Slice slice = Whole(shape);
  slice.resize(std::max(slice.size(), axes_.size()));
  for (size_t i = 0; i < axes_.size(); ++i) {
    slice[i] = {axes_[i].range.begin, axes_[i].open_ended ? slice[i].end : axes_[i].range.end};
  }
  SAMESEED_RETURN_IF_ERROR(CheckSlice(slice, shape));
  return slice;
}

absl::StatusOr<Shard> Shard::Parse(absl::string_view text) {
  const std::vector<absl::string_view> halves = absl::StrSplit(text, '@');
  const std::vector<absl::string_view> fraction = absl::StrSplit(halves[0], '/');
  if (halves.size() > 2 || fraction.size() != 2) {
    return BadInput(Excerpt(text), " is not RANK/WORLD or RANK/WORLD@DIM, such as 0/8");
  }
  Shard shard;
  SAMESEED_ASSIGN_OR_RETURN(shard.rank, ParseUint64(fraction[0]));
  SAMESEED_ASSIGN_OR_RETURN(shard.world, ParseUint64(fraction[1]));
  if (halves.size() == 2) {
    SAMESEED_ASSIGN_OR_RETURN(shard.axis, ParseUint64(halves[1]));
  }
  SAMESEED_RETURN_IF_ERROR(shard.Check());
  return shard;
}

absl::Status Shard::Check() const {
  if (rank >= world) {
    return BadInput("rank ", rank, " is not in a world of ", world, "; ranks count from 0");
  }
  if (axis >= kMaxRank) {
    return BadInput("axis ", axis, " is over the limit of ", kMaxRank, " dimensions");
  }
  return absl::OkStatus();
}

Slice Shard::Of(const Shape& shape) const {
  Slice slice = Whole(shape);
  if (axis < shape.size()) {
    const uint64_t each = CeilDivide(shape[axis], world);
    slice[axis] = {std::min(SaturatingMultiply(rank, each), shape[axis]),
                   std::min(SaturatingMultiply(rank + 1, each), shape[axis])};
  }
  return slice;
}

bool Shard::CarriesShare(const Shape& shape) const {
  return rank == 0 || (axis < shape.size() && shape[axis] > 0);
}

}  // namespace sameseed
