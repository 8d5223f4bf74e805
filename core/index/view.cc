#include "core/index/view.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/syntax/expression.h"

namespace sameseed {
namespace {

absl::StatusOr<std::optional<int64_t>> ParseEnd(absl::string_view text) {
  if (absl::StripAsciiWhitespace(text).empty()) return std::nullopt;
  return ParseInteger(text);
}

}  // namespace

View View::Of(const Shape& shape) {
  View view = {0, shape, Shape(shape.size(), 1)};
  for (size_t axis = shape.size(); axis-- > 1;)
    view.strides[axis - 1] = view.strides[axis] * shape[axis];
  return view;
}

absl::Status View::Check(uint64_t elements) const {
  SAMESEED_RETURN_IF_ERROR(CheckShape(shape));
  if (strides.size() != shape.size()) {
    return BadInput("the shape ", FormatShape(shape), " needs ", Count(shape.size(), "stride"),
                    ", not ", strides.size());
  }
  if (Elements(shape) == 0) return absl::OkStatus();
  uint64_t last = start;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    last = SaturatingAdd(last, SaturatingMultiply(shape[axis] - 1, strides[axis]));
  }
  if (last >= elements)
    return BadInput("it reaches element ", last, " of a tensor that has ", elements);
  if (ToTensor().IsNested()) return absl::OkStatus();
  return BadInput("with the strides ", FormatShape(strides), ", its axes overlap or interleave");
}

View View::Permuted(const Axes& order) const {
  View view = {start, {}, {}};
  for (const int64_t axis : order) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

IndexMap View::FromTensor() const {
  const Shape own = Of(shape).strides;
  IndexMap map = {start, 0, {}};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    map.axes.push_back({shape[axis], strides[axis], own[axis]});
  map.Simplify();
  return map;
}

IndexMap View::InPlace() const {
  IndexMap map = {start, start, {}};
  for (size_t axis = 0; axis < shape.size(); ++axis)
    map.axes.push_back({shape[axis], strides[axis], strides[axis]});
  map.Simplify();
  return map;
}

absl::StatusOr<Subscript> Subscript::Parse(absl::string_view text) {
  Subscript subscript;
  for (const absl::string_view typed : ListItems(text)) {
    if (typed == "..." && !subscript.ellipsis_) {
      subscript.ellipsis_ = subscript.items_.size();
      continue;
    }
    if (typed.empty()) return BadInput("an axis is blank; write \":\" for the whole of it");
    std::vector<absl::string_view> ends = absl::StrSplit(typed, absl::MaxSplits(':', 2));
    Item item = {.lone = ends.size() == 1};
    ends.resize(3);
    SAMESEED_ASSIGN_OR_RETURN(item.begin, ParseEnd(ends[0]));
    SAMESEED_ASSIGN_OR_RETURN(item.end, ParseEnd(ends[1]));
    SAMESEED_ASSIGN_OR_RETURN(const std::optional<int64_t> step, ParseEnd(ends[2]));
    item.step = step.value_or(1);
    if (item.step < 1) return BadInput("a step must be 1 or more, not ", item.step);
    subscript.items_.push_back(item);
  }
  return subscript;
}

absl::StatusOr<View> Subscript::Of(const View& whole) const {
  const size_t rank = whole.shape.size();
  if (items_.size() > rank) {
    return BadInput("it names ", items_.size(), " axes, but the shape ", FormatShape(whole.shape),
                    " has ", rank);
  }
  std::vector<Item> items = items_;
  items.insert(items.begin() + static_cast<ptrdiff_t>(ellipsis_.value_or(items.size())),
               rank - items.size(), Item());
  View view = {whole.start, {}, {}};
  for (size_t axis = 0; axis < rank; ++axis) {
    const Item& item = items[axis];
    const auto size = static_cast<int64_t>(whole.shape[axis]);
    const int64_t first = item.begin.value_or(0);
    const int64_t last = item.end.value_or(size);
    const int64_t begin = first < 0 ? first + size : first;
    const int64_t end = last < 0 ? last + size : last;
    if (begin < 0 || end < 0 || begin > size - (item.lone ? 1 : 0) || end > size) {
      return BadInput(first, item.lone ? "" : absl::StrCat(":", last), " overruns axis ", axis,
                      " of ", FormatShape(whole.shape));
    }
    if (begin > end) return BadInput(first, ":", last, " ends before it begins");
    view.start += begin * whole.strides[axis];
    if (item.lone) continue;
    view.shape.push_back(CeilDivide(end - begin, item.step));
    view.strides.push_back(whole.strides[axis] * (view.shape.back() > 1 ? item.step : 1));
  }
  return view;
}

}  // namespace sameseed
