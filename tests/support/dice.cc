#include "tests/support/dice.h"

#include <algorithm>

#include "core/syntax/expression.h"
#include "tests/support/requests.h"

namespace sameseed::test {

std::shared_ptr<const Plan> Dice::AnyPlan(uint64_t most) {
  while (true) {
    absl::StatusOr<Plan> plan = Plan::Make(AnySpec());  // Some combinations are rightly refused.
    if (plan.ok() && Elements(plan->shape()) <= most)
      return std::make_shared<Plan>(*std::move(plan));
  }
}

Scaling Dice::AnyScaling(Dtype dtype) {
  while (true) {
    const Encoding encoding = {
        dtype, AllScalings()[Below(Below(3) == 0 ? 4 : AllScalings().size())].scaling};
    if (encoding.CheckPair().ok()) return encoding.scaling;
  }
}

Slice Dice::OnBytes(const Plan& plan, Slice slice) {
  if (plan.encoding().scaling == Scaling::kMxBlocks) {  // A block goes with its first element.
    if (slice.back().begin > 0 || slice.back().end == 0) slice[0].end = slice[0].begin;
    slice.back() = {0, 32};
  }
  if (const uint64_t unit = plan.encoding().packing(); unit > 1)
    slice.back() = {slice.back().begin / unit * unit, slice.back().end / unit * unit};
  return slice;
}

Slice Dice::AnySlice(const Shape& shape) {
  Slice slice = Whole(shape);
  for (Range& range : slice) {
    if (range.end == 0 || Below(3) == 0) continue;
    range.begin = Below(range.end);
    range.end -= Below(range.size() + (Below(10) == 0 ? 1 : 0));
    if (Below(2) == 0 && range.size() > 32) range = {range.begin / 16 * 16, range.end / 16 * 16};
  }
  return slice;
}

std::vector<Slice> Dice::AnyPartition(const Shape& shape) {
  std::vector<Slice> parts = {Whole(shape)};
  for (uint64_t cuts = Elements(shape) == 0 || shape.empty() ? 0 : Below(6); cuts > 0; --cuts) {
    Slice& part = parts[Below(parts.size())];
    const size_t axis = Below(shape.size());
    Slice rest = part;
    part[axis].end = rest[axis].begin = part[axis].begin + Below(part[axis].size() + 1);
    parts.push_back(rest);
  }
  return parts;
}

TensorSpec Dice::AnySpec() {
  Shape shape(OneOf({0, 1, 2, 2, 2, 3, 4}));
  const uint64_t most = OneOf<uint64_t>({6, 40, 300});
  for (uint64_t& size : shape) size = Below(30) == 0 ? 0 : 1 + Below(most);
  while (Elements(shape) > 60000) shape[Below(shape.size())] /= 2;
  // Multiples of 16 are what a GPU's aligned kernels take.
  if (!shape.empty() && Below(3) == 0) shape.back() = 16 * (1 + shape.back() / 16);
  if (Below(25) == 0) shape = {3, 90000 + Below(9)};  // More than a chunk.
  TensorSpec spec = {.shape = shape,
                     .init = AnyInitializer(),
                     .dtype = AllDtypes()[Below(AllDtypes().size())].dtype};
  spec.sequence.seed = random_();
  if (std::holds_alternative<init::Bits>(spec.init)) spec.dtype = Dtype::kU32;
  if (std::holds_alternative<init::Orthogonal>(spec.init) && Elements(shape) > 6000)
    return AnySpec();
  spec.sequence.stream = random_();
  spec.sequence.offset =
      OneOf<uint64_t>({0, 0, 1, 2, 3, (uint64_t{1} << 34) - 99, (uint64_t{1} << 34) - 1000,
                       UINT64_MAX - 50, UINT64_MAX - 95});
  if (Info(spec.dtype).is_fp8() && Below(4) == 0) spec.dtype = Dtype::kF4E2m1fn;
  if (Info(spec.dtype).takes_scaling()) spec.scaling = AnyScaling(spec.dtype);
  if (Info(spec.scaling).groups >= ScalingInfo::kOf32 && !shape.empty()) {
    const uint64_t span = Info(spec.scaling).groups == ScalingInfo::kOf128 ? 128 : 32;
    shape.back() =
        spec.scaling == Scaling::kMxBlocks ? 32 : (shape.back() + span - 1) / span * span;
    spec.shape.back() = shape.back();
  }
  if (Below(5) == 0) spec.zero_rows = SharedList<uint64_t>({Below(4), Below(4)});
  if (Below(8) == 0) spec.steps = AnySteps();
  std::vector<TensorPart> parts(Below(4) == 0 && Elements(shape) <= 20000 ? 1 + Below(3) : 0);
  for (TensorPart& part : parts) part = AnyPart(shape);
  spec.parts = SharedList(std::move(parts));
  if (Below(12) == 0)
    spec.normalize =
        std::make_shared<Normalize>(Normalize{AnyAxes(shape.size()), OneOf({1.0, -0.3})});
  if (Below(12) != 0) return spec;
  const init::Norm norm = {std::make_shared<TensorSpec>(spec), AnyAxes(shape.size())};
  for (const int64_t axis : norm.axes) shape[axis] = 1;
  return {.shape = shape,
          .init = norm,
          .dtype = spec.dtype,
          .scaling = spec.scaling,
          .sequence = spec.sequence};
}

Initializer Dice::AnyInitializer() {
  return Must(ParseInitializer(
      OneOf({"bits", "uniform(-2, 5)", "normal", "normal(3, 0.02)", "normal(std=1e-6)",
             "trunc_normal(std=0.02)", "truncated_normal(0, 1, 4, 9)", "he_normal", "constant(-3)",
             "literal([7])", "eye", "dirac", "orthogonal(gain=2)"})));
}

SharedList<format::Program> Dice::AnySteps() {
  const char* last = OneOf({"x", "exp(x) * expm1(x)", "log(x * x + 1e-310) + sqrt(1 - x)"});
  return SharedList<format::Program>({Must(ParseStep("min(x, 1) / 3")), Must(ParseStep(last))});
}

// A block with steps, perhaps transposed, or a diagonal.
TensorPart Dice::AnyPart(const Shape& shape) {
  TensorPart part = {View::Of(shape)};
  View& view = part.view;
  const Slice slice = AnySlice(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto step = OneOf<uint64_t>({1, 1, 1, 2, 3});
    view.start += slice[axis].begin * view.strides[axis];
    view.shape[axis] = (slice[axis].size() + step - 1) / step;
    view.strides[axis] *= step;
  }
  if (shape.size() >= 2 && Below(3) == 0) {
    std::swap(view.shape.front(), view.shape.back());
    std::swap(view.strides.front(), view.strides.back());
  } else if (shape.size() >= 2 && Below(4) == 0) {
    view.shape = {std::min(view.shape[0], view.shape[1])};
    view.strides = {view.strides[0] + view.strides[1]};
  }
  if (Below(3) != 0) part.init = AnyInitializer();
  if (!part.init || Below(4) == 0) part.steps = AnySteps();
  return part;
}

Axes Dice::AnyAxes(size_t rank) {
  Axes axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (Below(2) == 0) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

}  // namespace sameseed::test
