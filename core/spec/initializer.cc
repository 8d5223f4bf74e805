// Resolving initializers against a shape: ranks, fans and gains.
#include "core/spec/initializer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/format/elementary.h"

namespace sameseed {
namespace {

using init::Family;
using init::FanMode;
using Resolved = absl::StatusOr<Initializer>;

constexpr uint64_t kMaxOrthogonalElements = uint64_t{1} << 28;

// The std of a unit normal cut at -/+ 2.
constexpr double kTruncatedStd = 0.87962566103423978;

absl::Status CheckFinite(absl::string_view name, double value) {
  if (std::isfinite(value)) return absl::OkStatus();
  return BadInput(name, " must be finite, not ", FormatReal(value));
}

absl::Status CheckNotNegative(absl::string_view name, double value) {
  if (value < 0) return BadInput(name, " must not be negative, but is ", FormatReal(value));
  return CheckFinite(name, value);
}

absl::Status CheckOrder(double low, double high) {
  if (std::isnan(low) || std::isnan(high)) return BadInput("a bound is NaN");
  if (low <= high) return absl::OkStatus();
  return BadInput("the bounds are reversed: low is ", FormatReal(low), " and high is ",
                  FormatReal(high));
}

absl::Status WrongRank(absl::string_view needs, const Shape& shape) {
  return BadInput(needs, ", but the shape ", FormatShape(shape), " has ", shape.size());
}

struct FanSizes {
  double in;
  double out;
};

enum class Role : uint8_t { kKernel, kIn, kOut, kBatch };

absl::Status Assign(absl::string_view name, const init::Fans::Axes& axes, Role role,
                    std::vector<Role>& roles) {
  const auto rank = static_cast<int64_t>(roles.size());
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank) {
      return BadInput(name, " is ", axis, ", but the shape has ", Count(rank, "dimension"));
    }
    Role& assigned = roles[axis < 0 ? axis + rank : axis];
    if (assigned != Role::kKernel) {
      return BadInput("axis ", axis,
                      " is named twice; in_axis, out_axis and batch_axis must differ");
    }
    assigned = role;
  }
  return absl::OkStatus();
}

// Of the axes that are not batch axes, the first is "out" by default and the second "in". If the
// caller has used that one otherwise, the default is the only axis left.
absl::Status AssignDefault(Role role, std::vector<Role>& roles) {
  std::vector<Role*> candidates;
  for (Role& each : roles) {
    if (each != Role::kBatch) candidates.push_back(&each);
  }
  Role* chosen = candidates[role == Role::kOut ? 0 : 1];
  if (*chosen != Role::kKernel) {
    if (std::count(roles.begin(), roles.end(), Role::kKernel) != 1) {
      return BadInput("the fans are ambiguous; give both in_axis and out_axis");
    }
    chosen = &*std::find(roles.begin(), roles.end(), Role::kKernel);
  }
  *chosen = role;
  return absl::OkStatus();
}

absl::StatusOr<FanSizes> FansOf(const init::Fans& fans, const Shape& shape) {
  std::vector<Role> roles(shape.size(), Role::kKernel);
  const init::Fans::Axes none;
  SAMESEED_RETURN_IF_ERROR(Assign("batch_axis", fans.batch_axis, Role::kBatch, roles));
  if (!(fans.in_axis && fans.out_axis) && shape.size() < fans.batch_axis.size() + 2) {
    return At("fans", WrongRank(absl::StrCat("(out, in, ...) needs ", fans.batch_axis.size() + 2,
                                             " or more dimensions"),
                                shape));
  }
  SAMESEED_RETURN_IF_ERROR(Assign("in_axis", fans.in_axis.value_or(none), Role::kIn, roles));
  SAMESEED_RETURN_IF_ERROR(Assign("out_axis", fans.out_axis.value_or(none), Role::kOut, roles));
  if (!fans.out_axis) SAMESEED_RETURN_IF_ERROR(AssignDefault(Role::kOut, roles));
  if (!fans.in_axis) SAMESEED_RETURN_IF_ERROR(AssignDefault(Role::kIn, roles));
  uint64_t in = 1;
  uint64_t out = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (roles[axis] == Role::kIn || roles[axis] == Role::kKernel) in *= shape[axis];
    if (roles[axis] == Role::kOut || roles[axis] == Role::kKernel) out *= shape[axis];
  }
  if (fans.groups == 0 || out % fans.groups != 0) {
    return BadInput("groups is ", fans.groups, ", which does not divide the fan-out of ", out);
  }
  out /= fans.groups;
  return FanSizes{static_cast<double>(in), static_cast<double>(out)};
}

absl::StatusOr<double> GainOf(const init::Kaiming& kaiming) {
  constexpr double kSqrt2 = 0x1.6a09e667f3bcdp+0;
  const std::array<std::pair<absl::string_view, double>, 12> gains = {{
      {"leaky_relu", std::sqrt(2 / (1 + kaiming.a * kaiming.a))},
      {"relu", kSqrt2},
      {"tanh", 5.0 / 3},
      {"selu", 0.75},
      {"sigmoid", 1},
      {"linear", 1},
      {"conv1d", 1},
      {"conv2d", 1},
      {"conv3d", 1},
      {"conv_transpose1d", 1},
      {"conv_transpose2d", 1},
      {"conv_transpose3d", 1},
  }};
  std::vector<absl::string_view> names;
  for (const auto& [name, gain] : gains) {
    if (name == kaiming.nonlinearity) return gain;
    names.push_back(name);
  }
  return BadInput(UnknownName("nonlinearity", kaiming.nonlinearity, names));
}

class Resolver {
 public:
  explicit Resolver(const Shape& shape) : shape_(shape) {}

  Resolved operator()(const init::Bits& bits) const { return bits; }
  Resolved operator()(const init::Norm& norm) const { return norm; }
  Resolved operator()(const init::Arranged& arranged) const { return arranged; }

  Resolved operator()(const init::Constant& constant) const {
    SAMESEED_RETURN_IF_ERROR(CheckFinite("the value", constant.value.real));
    return constant;
  }

  Resolved operator()(const init::Uniform& uniform) const {
    SAMESEED_RETURN_IF_ERROR(CheckFinite("low", uniform.low));
    SAMESEED_RETURN_IF_ERROR(CheckFinite("high", uniform.high));
    SAMESEED_RETURN_IF_ERROR(CheckOrder(uniform.low, uniform.high));
    if (uniform.low == uniform.high) return init::Constant{Number::Real(uniform.low)};
    return uniform;
  }

  Resolved operator()(const init::Normal& normal) const {
    SAMESEED_RETURN_IF_ERROR(CheckFinite("mean", normal.mean));
    SAMESEED_RETURN_IF_ERROR(CheckNotNegative("std", normal.std));
    if (normal.std == 0) return init::Constant{Number::Real(normal.mean)};
    return normal;
  }

  Resolved operator()(init::TruncatedNormal t) const {
    SAMESEED_ASSIGN_OR_RETURN(Initializer plain, (*this)(init::Normal{t.mean, t.std}));
    const bool bounded = t.low || t.high;
    t.low = t.low.value_or(bounded ? -format::kInfinity : t.mean - 2 * t.std);
    t.high = t.high.value_or(bounded ? format::kInfinity : t.mean + 2 * t.std);
    SAMESEED_RETURN_IF_ERROR(CheckOrder(*t.low, *t.high));
    if (t.std > 0) return t;
    if (t.mean >= *t.low && t.mean <= *t.high) return plain;
    return BadInput("std is 0 and the mean lies outside the bounds");
  }

  Resolved operator()(const init::Literal& literal) const {
    const uint64_t count = literal.values->size();
    const Shape& nesting = literal.nesting;
    if (nesting.size() > 1 && (nesting.size() > shape_.size() ||
                               !std::equal(nesting.rbegin(), nesting.rend(), shape_.rbegin()))) {
      return BadInput("the literal has shape ", FormatShape(nesting),
                      ", which is not the trailing axes of ", FormatShape(shape_));
    }
    uint64_t trailing = 1;
    for (size_t axis = shape_.size(); axis > 0 && trailing != count;) trailing *= shape_[--axis];
    if (trailing != count) {
      return BadInput("the literal has ", Count(count, "value"), ", but must fill the trailing ",
                      "axes of ", FormatShape(shape_), " exactly");
    }
    for (const Number& value : *literal.values) {
      SAMESEED_RETURN_IF_ERROR(CheckFinite("every value", value.real));
    }
    return init::Literal{literal.values, {}};
  }

  Resolved operator()(const init::Eye& eye) const {
    if (shape_.size() != 2) return WrongRank("eye needs 2 dimensions", shape_);
    return eye;
  }

  Resolved operator()(const init::Dirac& dirac) const {
    if (shape_.size() < 3 || shape_.size() > 5) {
      return WrongRank("dirac needs 3, 4 or 5 dimensions (out, in, kernel...)", shape_);
    }
    if (dirac.groups == 0 || shape_[0] % dirac.groups != 0) {
      return BadInput("groups is ", dirac.groups, ", which does not divide the ", shape_[0],
                      " output channels");
    }
    return dirac;
  }

  Resolved operator()(const init::Orthogonal& orthogonal) const {
    SAMESEED_RETURN_IF_ERROR(CheckFinite("gain", orthogonal.gain));
    if (shape_.size() < 2) return WrongRank("orthogonal needs 2 or more dimensions", shape_);
    if (Elements(shape_) > kMaxOrthogonalElements) {
      return BadInput(FormatShape(shape_), " is over orthogonal's limit of 2^28 elements");
    }
    return orthogonal;
  }

  Resolved operator()(const init::Xavier& xavier) const {
    SAMESEED_RETURN_IF_ERROR(CheckNotNegative("gain", xavier.gain));
    SAMESEED_ASSIGN_OR_RETURN(const FanSizes fans, FansOf(xavier.fans, shape_));
    return WithStd(xavier.family, xavier.gain * std::sqrt(2 / (fans.in + fans.out)));
  }

  Resolved operator()(const init::Kaiming& kaiming) const {
    SAMESEED_RETURN_IF_ERROR(CheckFinite("a", kaiming.a));
    if (kaiming.mode != FanMode::kFanIn && kaiming.mode != FanMode::kFanOut) {
      return BadInput("Kaiming's mode is fan_in or fan_out; variance_scaling has the averages");
    }
    SAMESEED_ASSIGN_OR_RETURN(const double gain, GainOf(kaiming));
    SAMESEED_ASSIGN_OR_RETURN(const FanSizes fans, FansOf(kaiming.fans, shape_));
    return WithStd(kaiming.family, gain / std::sqrt(Pick(kaiming.mode, fans)));
  }

  Resolved operator()(const init::VarianceScaling& scaling) const {
    SAMESEED_RETURN_IF_ERROR(CheckNotNegative("scale", scaling.scale));
    SAMESEED_ASSIGN_OR_RETURN(const FanSizes fans, FansOf(scaling.fans, shape_));
    return WithStd(scaling.family, std::sqrt(scaling.scale / Pick(scaling.mode, fans)));
  }

 private:
  static double Pick(FanMode mode, const FanSizes& fans) {
    if (mode == FanMode::kFanAvg) return (fans.in + fans.out) / 2;
    if (mode == FanMode::kFanGeoAvg) return std::sqrt(fans.in * fans.out);
    return mode == FanMode::kFanIn ? fans.in : fans.out;
  }

  // A member of `family` with mean 0 and that std.
  Resolved WithStd(Family family, double std) const {
    if (Elements(shape_) == 0 || std == 0) return init::Constant{};  // A fan may be zero.
    if (family == Family::kNormal) return (*this)(init::Normal{0, std});
    if (family == Family::kTruncatedNormal) {
      return (*this)(init::TruncatedNormal{0, std / kTruncatedStd, std::nullopt, std::nullopt});
    }
    const double bound = std::sqrt(3.0) * std;
    return (*this)(init::Uniform{-bound, bound});
  }

  const Shape& shape_;
};

}  // namespace

absl::StatusOr<Initializer> Resolve(const Initializer& initializer, const Shape& shape) {
  return InDefaultFloatEnvironment([&] { return std::visit(Resolver(shape), initializer); });
}

}  // namespace sameseed
