#include "core/plan/moves.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

absl::Status Become(const View& view, MovedTensor& tensor, Budget& budget) {
  SAMESEED_RETURN_IF_ERROR(CheckShape(view.shape));
  std::vector<Patch> patches;
  if (Elements(view.shape) > 0) {
    SAMESEED_RETURN_IF_ERROR(budget.Spend(tensor.patches.size() / 64));
    SAMESEED_ASSIGN_OR_RETURN(patches, Through(tensor.patches, view.FromTensor(), budget));
  }
  tensor = {view.shape, std::move(patches)};
  return absl::OkStatus();
}

absl::Status Misfit(const Shape& shape, const std::vector<int64_t>& sizes) {
  return BadInput("the shape ", FormatShape(shape), " does not fit [", absl::StrJoin(sizes, ", "),
                  "]");
}

}  // namespace

MovedTensor MovedTensor::Of(uint32_t input, const Shape& shape) {
  if (Elements(shape) == 0) return {shape, {}};
  return {shape, {{IndexMap::Identity({0, Elements(shape)}), input}}};
}

absl::StatusOr<MovedTensor> MovedTensor::Cat(int64_t axis, const std::vector<MovedTensor>& items,
                                             Budget& budget) {
  if (items.empty()) return BadInput("needs an axis, and then one tensor or more");
  MovedTensor joined = {items[0].shape, {}};
  SAMESEED_ASSIGN_OR_RETURN(const Axes resolved, ResolveAxes({axis}, joined.shape.size()));
  const size_t along = resolved[0];
  uint64_t length = 0;
  for (const MovedTensor& item : items) {
    if (item.shape.size() == joined.shape.size()) joined.shape[along] = item.shape[along];
    if (item.shape != joined.shape) {
      return BadInput(FormatShape(items[0].shape), " and ", FormatShape(item.shape),
                      " differ along other axes than ", along);
    }
    length = SaturatingAdd(length, item.shape[along]);
  }
  joined.shape[along] = length;
  SAMESEED_RETURN_IF_ERROR(CheckShape(joined.shape));
  View place = View::Of(joined.shape);
  for (const MovedTensor& item : items) {
    if (item.patches.empty()) continue;
    place.shape = item.shape;
    SAMESEED_ASSIGN_OR_RETURN(auto placed, Through(item.patches, place.ToTensor(), budget));
    std::ranges::move(placed, std::back_inserter(joined.patches));
    place.start += item.shape[along] * place.strides[along];
  }
  SAMESEED_RETURN_IF_ERROR(CheckPatchCount(joined.patches.size()));
  return joined;
}

absl::StatusOr<MovedTensor> MovedTensor::Stack(int64_t axis, std::vector<MovedTensor> items,
                                               Budget& budget) {
  for (const MovedTensor& item : items) {
    if (item.shape != items[0].shape)
      return BadInput(FormatShape(items[0].shape), " and ", FormatShape(item.shape), " differ");
  }
  for (MovedTensor& item : items) {
    SAMESEED_ASSIGN_OR_RETURN(const Axes resolved, ResolveAxes({axis}, item.shape.size() + 1));
    item.shape.insert(item.shape.begin() + resolved[0], 1);
  }
  return Cat(axis, items, budget);
}

absl::Status MovedTensor::Reshape(const std::vector<int64_t>& sizes) {
  const auto inferred = std::ranges::find(sizes, -1);
  Shape wanted;
  for (auto size = sizes.begin(); size != sizes.end(); ++size) {
    if (*size < 0 && size != inferred) return Misfit(shape, sizes);
    wanted.push_back(size == inferred ? 1 : *size);
  }
  SAMESEED_RETURN_IF_ERROR(CheckShape(wanted));
  if (inferred != sizes.end() && Elements(wanted) > 0)
    wanted[inferred - sizes.begin()] = Elements(shape) / Elements(wanted);
  if (Elements(wanted) != Elements(shape)) return Misfit(shape, sizes);
  shape = wanted;
  return absl::OkStatus();
}

absl::Status MovedTensor::Permute(const Axes& order, Budget& budget) {
  if (order.size() != shape.size())
    return BadInput("the shape ", FormatShape(shape), " needs ", shape.size(), " axes, not ",
                    order.size());
  SAMESEED_ASSIGN_OR_RETURN(const Axes resolved, ResolveAxes(order, shape.size()));
  return Become(View::Of(shape).Permuted(resolved), *this, budget);
}

absl::Status MovedTensor::Take(const Subscript& subscript, Budget& budget) {
  SAMESEED_ASSIGN_OR_RETURN(const View view, subscript.Of(View::Of(shape)));
  return Become(view, *this, budget);
}

absl::Status MovedTensor::Expand(const std::vector<int64_t>& sizes, Budget& budget) {
  if (sizes.size() < shape.size()) return Misfit(shape, sizes);
  Shape padded = shape;
  padded.insert(padded.begin(), sizes.size() - shape.size(), 1);
  View view = View::Of(padded);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == -1 || std::cmp_equal(sizes[axis], padded[axis])) continue;
    if (sizes[axis] < 0 || padded[axis] != 1) return Misfit(shape, sizes);
    view.shape[axis] = sizes[axis];
    view.strides[axis] = 0;
  }
  return Become(view, *this, budget);
}

}  // namespace sameseed
