#include "tests/support/random_layouts.h"

#include <map>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/plan/arrangement.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

// An expression, and its values.
struct Tensor {
  // A tensor of this shape, whose element at each place is ours at from(place).
  template <typename From>
  Tensor Moved(const std::string& operation, const Shape& to, From from) const {
    Tensor moved = {text + " | " + operation, to, {}};
    for (uint64_t i = 0; i < Elements(to); ++i)
      moved.values.push_back(values[reference::IndexOf(shape, from(Coordinates(to, i)))]);
    return moved;
  }

  std::string text;
  Shape shape;
  std::vector<float> values;
};

std::string Call(const char* operation, const Shape& numbers) {
  return absl::StrCat(operation, "(", absl::StrJoin(numbers, ","), ")");
}

Tensor Reshaped(Dice& dice, const Tensor& tensor) {
  Shape shape(1 + dice.Below(3), 1);
  for (uint64_t left = tensor.values.size(), factor = 2; left > 1; ++factor) {
    for (; left % factor == 0; left /= factor) shape[dice.Below(shape.size())] *= factor;
  }
  return {tensor.text + " | " + Call("reshape", shape), shape, tensor.values};
}

Tensor Permuted(const Tensor& tensor, const Shape& order) {
  Shape shape;
  for (const uint64_t axis : order) shape.push_back(tensor.shape[axis]);
  return tensor.Moved(Call("permute", order), shape, [&](const Shape& at) {
    Shape from = at;
    for (size_t axis = 0; axis < at.size(); ++axis) from[order[axis]] = at[axis];
    return from;
  });
}

Tensor Permuted(Dice& dice, const Tensor& tensor) {
  Shape order(tensor.shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (uint64_t& axis : order) std::swap(axis, order[dice.Below(order.size())]);
  return Permuted(tensor, order);
}

Tensor Sliced(Dice& dice, const Tensor& tensor, size_t axis) {
  const uint64_t begin = dice.Below(tensor.shape[axis] / 2 + 1) % tensor.shape[axis];
  const uint64_t step = 1 + dice.Below(3);
  Shape shape = tensor.shape;
  shape[axis] = (shape[axis] - begin + step - 1) / step;
  std::string subscript = "slice(";
  for (size_t before = 0; before < axis; ++before) subscript += ":, ";
  return tensor.Moved(absl::StrCat(subscript, begin, "::", step, ")"), shape, [&](Shape at) {
    at[axis] = begin + at[axis] * step;
    return at;
  });
}

Tensor Expanded(const Tensor& tensor) {
  Shape shape = tensor.shape;
  shape.insert(shape.begin(), 2);
  return tensor.Moved(Call("expand", shape), shape,
                      [](const Shape& at) { return Shape(at.begin() + 1, at.end()); });
}

Tensor Joined(size_t axis, const Tensor& a, const Tensor& b) {
  Tensor joined = {absl::StrCat("cat(", axis, ", ", a.text, ", ", b.text, ")"), a.shape, {}};
  joined.shape[axis] += b.shape[axis];
  for (uint64_t i = 0; i < Elements(joined.shape); ++i) {
    Shape at = Coordinates(joined.shape, i);
    const Tensor& from = at[axis] < a.shape[axis] ? a : b;
    if (&from == &b) at[axis] -= a.shape[axis];
    joined.values.push_back(from.values[reference::IndexOf(from.shape, at)]);
  }
  return joined;
}

class Maker {
 public:
  explicit Maker(Dice& dice) : dice_(dice) {}

  Tensor Named(const std::optional<Shape>& shape) {
    while (true) {
      TensorSpec spec = dice_.AnyPlan(6000)->spec();
      spec.shape = shape.value_or(spec.shape);
      spec.dtype = Dtype::kF32;
      spec.scaling = Scaling::kNone;
      const absl::StatusOr<Plan> plan = Plan::Make(spec);
      if (!plan.ok() || spec.shape.empty() || Elements(spec.shape) == 0) continue;
      Tensor tensor = {absl::StrCat("t", plans.size()), spec.shape,
                       std::vector<float>(Elements(spec.shape))};
      plans[tensor.text] = std::make_shared<Plan>(*plan);
      const reference::Bytes bytes =
          reference::BytesOf(TaskOf(plans[tensor.text], Whole(spec.shape)));
      std::memcpy(tensor.values.data(), bytes.data(), bytes.size());
      return tensor;
    }
  }

  Tensor Changed(const Tensor& tensor) {
    const size_t axis = dice_.Below(tensor.shape.size());
    const bool may_grow = tensor.values.size() <= 6000 && tensor.shape.size() < 5;
    Shape strip = tensor.shape;
    strip[axis] = 1;
    switch (dice_.Below(may_grow ? 7 : 4)) {
      case 0:
        return Reshaped(dice_, tensor);
      case 1:
        return Sliced(dice_, tensor, axis);
      case 4:
        return Expanded(tensor);
      case 5:
        return Joined(axis, Named(tensor.shape), tensor);
      case 6:
        return Joined(axis, tensor,
                      {absl::StrCat("full(0.5, ", absl::StrJoin(strip, ", "), ")"), strip,
                       std::vector<float>(Elements(strip), 0.5)});
      default:
        return Permuted(dice_, tensor);
    }
  }

  std::map<std::string, std::shared_ptr<const Plan>> plans;

 private:
  Dice& dice_;
};

RandomLayout InAnyEncoding(Dice& dice, const Maker& maker, const Tensor& tensor) {
  Budget budget;
  const auto find = [&](const std::string& name) { return maker.plans.at(name); };
  TensorSpec spec = {"", tensor.shape,
                     init::Arranged{Must(Arrangement::Parse(tensor.text, find, budget))}};
  spec.dtype = dice.OneOf({Dtype::kF32, Dtype::kBf16, Dtype::kF64, Dtype::kF8E4m3fn});
  if (Encoding{Dtype::kF4E2m1fn, Scaling::kNvfp4}.Check(spec.shape).ok() && dice.Below(2) == 0)
    spec.dtype = Dtype::kF4E2m1fn;
  do {
    if (Info(spec.dtype).takes_scaling()) spec.scaling = dice.AnyScaling(spec.dtype);
  } while (!Encoding{spec.dtype, spec.scaling}.Check(spec.shape).ok());
  const auto arranged = std::make_shared<Plan>(Must(Plan::Make(spec)));
  auto numbers = std::make_shared<std::vector<Number>>();
  for (const float value : tensor.values) numbers->push_back(Number::Real(value));
  spec.init = init::Literal{numbers, {}};
  return {arranged, std::make_shared<Plan>(Must(Plan::Make(spec)))};
}

}  // namespace

RandomLayout AnyLayout(Dice& dice) {
  Maker maker(dice);
  Tensor tensor = maker.Named(std::nullopt);
  for (uint64_t left = 1 + dice.Below(5); left > 0; --left) tensor = maker.Changed(tensor);
  return InAnyEncoding(dice, maker, tensor);
}

RandomLayout AnyTransposition(Dice& dice) {
  Maker maker(dice);
  const uint64_t rows = dice.OneOf<uint64_t>({32, 128, 200, 512, 641});
  const Shape shape = {1, rows, 4 * (1 + dice.Below(4))};
  Tensor tensor = maker.Named(shape);
  if (dice.Below(2) == 0) tensor = Joined(0, tensor, maker.Named(shape));
  return InAnyEncoding(dice, maker, Permuted(tensor, {2, 1, 0}));
}

}  // namespace sameseed::test
