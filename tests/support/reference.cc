#include "tests/support/reference.h"

#include <lzma.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/format/square_sum.h"

namespace sameseed::reference {
namespace {

using format::BitCast;
using Column = std::vector<float>;

double SumOfSquares(const Column& column, size_t from) {
  double sum = 0;
  for (size_t i = from; i < column.size(); ++i) sum += double{column[i]} * column[i];
  return sum;
}

Column Orthogonal(const Column& normals, size_t rows, float gain) {
  const size_t columns = normals.size() / rows;
  const size_t m = std::max(rows, columns);
  const size_t n = std::min(rows, columns);
  const auto index = [&](size_t i, size_t c) { return rows < columns ? c * m + i : i * n + c; };
  std::vector<Column> v(n, Column(m));
  std::vector<float> tau(n);
  const auto reflect = [&](size_t j, Column& y) {
    float sum = 0;
    for (size_t i = j; i < m; ++i) sum = std::fma(v[j][i], y[i], sum);
    for (size_t i = j; i < m; ++i) y[i] = std::fma(-(sum * tau[j]), v[j][i], y[i]);
  };
  std::vector<float> result(m * n);
  for (size_t c = 0; c < n; ++c) {
    Column y(m);
    for (size_t i = 0; i < m; ++i) y[i] = normals[index(i, c)];
    for (size_t j = 0; j < c; ++j) reflect(j, y);
    const double alpha = y[c];
    const double norm = std::sqrt(SumOfSquares(y, c));
    const double divisor = norm == 0 ? 1 : alpha < 0 ? alpha - norm : alpha + norm;
    for (size_t i = c; i < m; ++i) v[c][i] = i == c ? 1 : static_cast<float>(y[i] / divisor);
    tau[c] = static_cast<float>(2 / SumOfSquares(v[c], c));
    Column q(m);
    q[c] = 1;
    for (size_t j = c + 1; j-- > 0;) reflect(j, q);
    for (size_t i = 0; i < m; ++i) {
      result[index(i, c)] = format::Clamp(q[i], -1, 1) * (alpha < 0 ? gain : -gain) + 0.0F;
    }
  }
  return result;
}

// An initializer, steps or both, on all of a tensor or on a part of it.
struct Stage {
  Stage(const TensorSpec& spec, const TensorPart& given, bool whole) : part(given) {
    const auto* orthogonal = part.init ? std::get_if<init::Orthogonal>(&*part.init) : nullptr;
    Column normals;
    for (uint64_t own = 0; (!whole || orthogonal != nullptr) && own < Elements(part.view.shape);
         ++own) {
      const Shape at = Coordinates(part.view.shape, own);
      const uint64_t index =
          std::inner_product(at.begin(), at.end(), part.view.strides.begin(), part.view.start);
      own_indices[index] = own;
      normals.push_back(StandardNormal(format::kQuantileTable, WordAt(spec.sequence, index)));
    }
    if (orthogonal != nullptr && !normals.empty())
      table = Orthogonal(normals, part.view.shape[0], static_cast<float>(orthogonal->gain));
    if (const auto rule = Source::RuleOf(part.init.value_or(init::Eye())); rule.ok()) {
      if (const auto* found = std::get_if<format::Distribution>(&*rule)) distribution = *found;
    }
  }

  uint64_t OwnIndex(uint64_t index) const {
    return own_indices.empty() ? index : own_indices.at(index);
  }

  Number Given(uint64_t index) const {
    if (std::holds_alternative<init::Norm>(*part.init))
      return {};  // Of no elements, in an integer dtype.
    if (const auto* constant = std::get_if<init::Constant>(&*part.init)) return constant->value;
    if (const auto* literal = std::get_if<init::Literal>(&*part.init)) {
      return (*literal->values)[OwnIndex(index) % literal->values->size()];
    }
    const Shape& shape = part.view.shape;
    const Shape at = Coordinates(shape, OwnIndex(index));
    const auto* dirac = std::get_if<init::Dirac>(&*part.init);
    bool one = at[1] == (dirac == nullptr ? at[0] : at[0] % (shape[0] / dirac->groups));
    for (size_t axis = 2; axis < at.size(); ++axis) one &= at[axis] == shape[axis] / 2;
    return Number::Integer(one ? 1 : 0);
  }

  TensorPart part;
  std::map<uint64_t, uint64_t> own_indices;  // By index in the tensor. May be empty for all of it.
  std::optional<format::Distribution> distribution;
  Column table;
};

// The place of an element's group among those that share a norm along `axes`.
uint64_t NormIndex(Shape shape, Shape at, const Axes& axes) {
  for (const int64_t axis : axes) {
    shape[axis] = 1;
    at[axis] = 0;
  }
  return IndexOf(shape, at);
}

class Tensor {
 public:
  explicit Tensor(const TensorSpec& spec)
      : spec_(spec), info_(Info(spec.dtype)), scaling_(Info(spec.scaling)) {
    stages_.emplace_back(spec, TensorPart{View::Of(spec.shape), spec.init, spec.steps}, true);
    for (const TensorPart& part : spec.parts) stages_.emplace_back(spec, part, false);
    if (const auto* norm = std::get_if<init::Norm>(&spec.init)) {
      TensorSpec of = *norm->of;
      of.sequence = spec.sequence;
      stages_[0].table.resize(Elements(spec.shape));
      for (const auto& [group, value] : Tensor(of).Norms(norm->axes))
        stages_[0].table[group] = static_cast<float>(value);
    }
    if (spec.normalize != nullptr) divisors_ = Norms(spec.normalize->axes);
  }

  // The stored element, in the low bytes.
  uint64_t Code(const Shape& at) {
    if (info_.is_integer()) {
      if (InZeroRow(at)) return 0;
      const Stage& stage = *StagesAt(Index(at))[0];
      return stage.distribution ? WordAt(spec_.sequence, Index(at))
                                : static_cast<uint64_t>(stage.Given(Index(at)).Whole().value_or(0));
    }
    float value = Value(at);
    if (spec_.scaling != Scaling::kNone)
      value = format::Scaled(Divides(scaling_.rule), value, Scale(GroupOf(at)).factor);
    if (info_.narrow != nullptr) return RoundTo(*info_.narrow, value);
    return info_.bits == 32 ? BitCast<uint32_t>(value) : BitCast<uint64_t>(double{value});
  }

  // `group` is an index of the scales.
  format::GroupScale Scale(Shape group) {
    if (scaling_.groups == ScalingInfo::kTensor) group = {};
    if (const auto known = scales_.find(group); known != scales_.end()) return known->second;
    Slice box = Whole(spec_.shape);
    for (size_t axis = 0; axis < group.size(); ++axis) {
      box[axis] = {group[axis] * Span(axis),
                   std::min((group[axis] + 1) * Span(axis), box[axis].end)};
    }
    return scales_[group] = ScaleOf(scaling_.rule, *info_.narrow, Amax(box), GlobalScale());
  }

  float GlobalScale() {
    if (scaling_.global_ending.empty()) return 1;
    if (!global_) global_ = GlobalScaleFor(scaling_.rule, Amax(Whole(spec_.shape)));
    return *global_;
  }

 private:
  float Amax(const Slice& box) const {
    float amax = 0;
    for (uint64_t i = 0; i < Elements(box); ++i)
      amax = std::max(amax, std::abs(Value(CoordinatesOf(box, i))));
    return amax;
  }

  uint64_t Index(const Shape& at) const { return IndexOf(spec_.shape, at); }

  uint64_t Span(size_t axis) const {
    if (scaling_.groups == ScalingInfo::kBlocks) return axis + 2 >= spec_.shape.size() ? 128 : 1;
    if (axis + 1 < spec_.shape.size()) return 1;
    return scaling_.groups == ScalingInfo::kOf32    ? 32
           : scaling_.groups == ScalingInfo::kOf16  ? 16
           : scaling_.groups == ScalingInfo::kOf128 ? 128
                                                    : spec_.shape[axis];
  }

  Shape GroupOf(Shape at) const {
    if (scaling_.groups == ScalingInfo::kTensor) return {};
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] /= Span(axis);
    return at;
  }

  bool InZeroRow(const Shape& at) const {
    return !at.empty() && std::count(spec_.zero_rows.begin(), spec_.zero_rows.end(), at[0]) > 0;
  }

  // Those that hold an element, from the last that has an initializer.
  std::vector<const Stage*> StagesAt(uint64_t index) const {
    std::vector<const Stage*> found;
    for (const Stage& stage : stages_) {
      if (!found.empty() && !stage.own_indices.contains(index)) continue;
      if (stage.part.init) found.clear();
      found.push_back(&stage);
    }
    return found;
  }

  float Value(const Shape& at) const {
    float value = 0;
    const uint64_t index = Index(at);
    for (const Stage* stage : InZeroRow(at) ? std::vector<const Stage*>() : StagesAt(index)) {
      if (stage->distribution) {
        value =
            ValueOf(format::kQuantileTable, *stage->distribution, WordAt(spec_.sequence, index));
      } else if (stage->part.init) {
        value = stage->table.empty() ? static_cast<float>(stage->Given(index).real)
                                     : stage->table[stage->OwnIndex(index)];
      }
      double x = value;
      for (const format::Program& step : stage->part.steps) x = format::Evaluate(step, x);
      value = static_cast<float>(x);
    }
    if (divisors_.empty()) return value;
    return format::Normalized(value,
                              divisors_.at(NormIndex(spec_.shape, at, spec_.normalize->axes)),
                              spec_.normalize->to);
  }

  std::map<uint64_t, double> Norms(const Axes& axes) const {
    std::map<uint64_t, format::SquareSum> sums;
    for (uint64_t index = 0; index < Elements(spec_.shape); ++index) {
      const Shape at = Coordinates(spec_.shape, index);
      sums[NormIndex(spec_.shape, at, axes)].Add(Value(at));
    }
    std::map<uint64_t, double> norms;
    for (const auto& [group, sum] : sums) norms[group] = sum.Norm();
    return norms;
  }

  const TensorSpec& spec_;
  const DtypeInfo& info_;
  const ScalingInfo& scaling_;
  std::optional<float> global_;
  std::vector<Stage> stages_;
  std::map<uint64_t, double> divisors_;
  std::map<Shape, format::GroupScale> scales_;
};

}  // namespace

Shape CoordinatesOf(const Slice& slice, uint64_t local) {
  Shape at = Coordinates(LocalShape(slice), local);
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] += slice[axis].begin;
  return at;
}

uint64_t IndexOf(const Shape& shape, const Shape& coordinates) {
  uint64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    index = index * shape[axis] + coordinates[axis];
  return index;
}

Bytes BytesOf(const Task& task) {
  Tensor tensor(task.plan->spec());
  Bytes bytes;
  for (uint64_t i = 0; i < Elements(task.region.slice); ++i) {
    const Shape at = CoordinatesOf(task.region.slice, i);
    uint64_t code = 0;
    if (task.part != Part::kValues) {
      code = task.part == Part::kScales ? tensor.Scale(at).stored
                                        : BitCast<uint32_t>(tensor.GlobalScale());
    } else if (task.packing() > 1) {
      for (uint64_t k = 0; k < task.packing(); ++k)
        code |= tensor.Code(CoordinatesOf(task.slice, task.packing() * i + k)) << (4 * k);
    } else {
      code = tensor.Code(at);
    }
    for (size_t byte = 0; byte < Info(task.region.dtype).bits / 8; ++byte) {
      bytes.push_back(static_cast<uint8_t>(code >> (8 * byte)));
    }
  }
  return bytes;
}

Checksum ChecksumOf(const Region& region, const Bytes& bytes) {
  const uint64_t size = Info(region.dtype).bits / 8;
  const auto append_zeros = [&](uint64_t crc, uint64_t elements) {
    return format::CrcShift(CrcPowers(), crc, elements * size);
  };
  uint64_t raw = 0;
  uint64_t reached = 0;
  uint64_t zeros = 0;
  for (uint64_t i = 0; i < Elements(region.slice) && region.carries_share; ++i) {
    const Shape at = CoordinatesOf(region.slice, i);
    Slice element;
    for (const uint64_t coordinate : at) element.push_back({coordinate, coordinate + 1});
    if (Elements(Intersect(element, region.owned)) == 0) continue;
    const uint64_t index = IndexOf(region.shape, at);
    raw = ~lzma_crc64(&bytes[i * size], size, ~append_zeros(raw, index - reached));
    reached = index + 1;
    if (index == 0) zeros = ~append_zeros(UINT64_MAX, Elements(region.shape));
  }
  return {lzma_crc64(bytes.data(), bytes.size(), 0),
          append_zeros(raw, Elements(region.shape) - reached) ^ zeros};
}

}  // namespace sameseed::reference
