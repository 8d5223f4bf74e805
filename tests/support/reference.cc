#include "tests/support/reference.h"

#include <lzma.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace sameseed::reference {
namespace {

using format::BitCast;
using Column = std::vector<float>;

double SumOfSquares(const Column& column, size_t from) {
  double sum = 0;
  for (size_t i = from; i < column.size(); ++i) sum += double{column[i]} * column[i];
  return sum;
}

std::vector<float> Orthogonal(const TensorSpec& spec) {
  const size_t rows = spec.shape[0];
  const size_t columns = Elements(spec.shape) / rows;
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
    for (size_t i = 0; i < m; ++i) {
      y[i] = StandardNormal(format::kQuantileTable, WordAt(spec.sequence, index(i, c)));
    }
    for (size_t j = 0; j < c; ++j) reflect(j, y);
    const double alpha = y[c];
    const double norm = std::sqrt(SumOfSquares(y, c));
    const double divisor = norm == 0 ? 1 : alpha < 0 ? alpha - norm : alpha + norm;
    for (size_t i = c; i < m; ++i) v[c][i] = i == c ? 1 : static_cast<float>(y[i] / divisor);
    tau[c] = static_cast<float>(2 / SumOfSquares(v[c], c));
    Column q(m);
    q[c] = 1;
    for (size_t j = c + 1; j-- > 0;) reflect(j, q);
    const auto gain = static_cast<float>(std::get<init::Orthogonal>(spec.init).gain);
    for (size_t i = 0; i < m; ++i) {
      result[index(i, c)] = format::Clamp(q[i], -1, 1) * (alpha < 0 ? gain : -gain) + 0.0F;
    }
  }
  return result;
}

class Tensor {
 public:
  explicit Tensor(const TensorSpec& spec)
      : spec_(spec), info_(Info(spec.dtype)), rule_(*Source::RuleOf(spec.init)) {
    if (std::holds_alternative<init::Orthogonal>(spec.init) && Elements(spec.shape) > 0) {
      orthogonal_ = Orthogonal(spec);
    }
  }

  // The stored element, in the low bytes.
  uint64_t Code(const Shape& at) {
    if (std::holds_alternative<init::Bits>(spec_.init)) {
      return InZeroRow(at) ? 0 : WordAt(spec_.sequence, Index(at));
    }
    if (info_.is_integer()) {
      return InZeroRow(at) ? 0 : static_cast<uint64_t>(Given(at).Whole().value_or(0));
    }
    float value = Value(at);
    if (spec_.scaling != Scaling::kNone) value *= Scale(GroupOf(at));
    if (info_.narrow != nullptr) return RoundTo(*info_.narrow, value);
    return info_.bits == 32 ? BitCast<uint32_t>(value) : BitCast<uint64_t>(double{value});
  }

  // `group` is an index of the scales.
  float Scale(const Shape& group) {
    if (const auto known = scales_.find(group); known != scales_.end()) return known->second;
    Slice box = Whole(spec_.shape);
    for (size_t axis = 0; axis < group.size(); ++axis) {
      box[axis] = {group[axis] * Span(axis),
                   std::min((group[axis] + 1) * Span(axis), box[axis].end)};
    }
    float amax = 0;
    for (uint64_t i = 0; i < Elements(box); ++i) {
      amax = std::max(amax, std::abs(Value(CoordinatesOf(box, i))));
    }
    return scales_[group] = ScaleFor(*info_.narrow, amax);
  }

 private:
  uint64_t Index(const Shape& at) const { return IndexOf(spec_.shape, at); }

  uint64_t Span(size_t axis) const {
    if (spec_.scaling == Scaling::kBlock) return axis + 2 >= spec_.shape.size() ? 128 : 1;
    return axis + 1 == spec_.shape.size() ? spec_.shape[axis] : 1;
  }

  Shape GroupOf(Shape at) const {
    if (spec_.scaling == Scaling::kTensor) return {};
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] /= Span(axis);
    return at;
  }

  bool InZeroRow(const Shape& at) const {
    return !at.empty() && std::count(spec_.zero_rows.begin(), spec_.zero_rows.end(), at[0]) > 0;
  }

  Number Given(const Shape& at) const {
    if (const auto* constant = std::get_if<init::Constant>(&spec_.init)) return constant->value;
    if (const auto* literal = std::get_if<init::Literal>(&spec_.init)) {
      return (*literal->values)[Index(at) % literal->values->size()];
    }
    const auto* dirac = std::get_if<init::Dirac>(&spec_.init);
    bool one = at[1] == (dirac == nullptr ? at[0] : at[0] % (spec_.shape[0] / dirac->groups));
    for (size_t axis = 2; axis < at.size(); ++axis) one &= at[axis] == spec_.shape[axis] / 2;
    return Number::Integer(one ? 1 : 0);
  }

  float Value(const Shape& at) const {
    if (InZeroRow(at)) return 0;
    double x = 0;
    if (const auto* distribution = std::get_if<format::Distribution>(&rule_)) {
      x = ValueOf(format::kQuantileTable, *distribution, WordAt(spec_.sequence, Index(at)));
    } else {
      x = orthogonal_.empty() ? static_cast<float>(Given(at).real) : orthogonal_[Index(at)];
    }
    for (const format::Program& step : spec_.steps) x = format::Evaluate(step, x);
    return static_cast<float>(x);
  }

  const TensorSpec& spec_;
  const DtypeInfo& info_;
  const Source::Rule rule_;
  std::vector<float> orthogonal_;
  std::map<Shape, float> scales_;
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
    const uint64_t code =
        task.part == Part::kValues ? tensor.Code(at) : BitCast<uint32_t>(1.0F / tensor.Scale(at));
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
