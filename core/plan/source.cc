#include "core/plan/source.h"

#include <cmath>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/values.h"

namespace sameseed {
namespace {

using format::Distribution;

constexpr auto kInfinity = static_cast<float>(format::kInfinity);

// The least f32 that is `bound` or more; below the range of f32, no bound at all.
float AtLeast(double bound) {
  const auto nearest = static_cast<float>(bound);
  return nearest < bound && nearest != -kInfinity ? std::nextafter(nearest, kInfinity) : nearest;
}

float AtMost(double bound) { return -AtLeast(-bound); }

absl::Status CheckWindow(const Distribution& d, double low, double high) {
  if (d.low <= d.high) return absl::OkStatus();
  return BadInput("no f32 value lies between ", FormatReal(low), " and ", FormatReal(high));
}

absl::StatusOr<Distribution> DistributionOf(const init::Uniform& uniform) {
  Distribution d = {.kind = Distribution::kUniform,
                    .scale = static_cast<float>(uniform.high - uniform.low),
                    .shift = static_cast<float>(uniform.low),
                    .low = AtLeast(uniform.low),
                    .high = AtMost(uniform.high)};
  if (d.high == uniform.high) d.high = std::nextafter(d.high, -kInfinity);
  if (std::isinf(d.scale)) return BadInput("the width, high - low, is too large for f32");
  SAMESEED_RETURN_IF_ERROR(CheckWindow(d, uniform.low, uniform.high));
  return d;
}

Distribution DistributionOf(const init::Normal& normal) {
  return {.kind = Distribution::kNormal,
          .scale = static_cast<float>(normal.std),
          .shift = static_cast<float>(normal.mean)};
}

absl::StatusOr<Distribution> DistributionOf(const init::TruncatedNormal& t) {
  const double low = t.low.value_or(0);
  const double high = t.high.value_or(0);
  const double a = (low - t.mean) / t.std;
  const double b = (high - t.mean) / t.std;
  if (a > 10 || b < -10) {
    return BadInput("the bounds lie wholly more than 10 std from the mean; they are absolute ",
                    "values, not multiples of std");
  }
  if (!(b - a >= 0x1p-10)) {
    return BadInput("the bounds are less than 2^-10 std apart; use uniform for so narrow a window");
  }
  const double below = format::NormalCdf(a);
  const double above = format::NormalCdf(-b);
  // Subtracts within the smaller tail, where the probabilities keep their precision.
  const double mass = a > 0 ? format::NormalCdf(-a) - above : format::NormalCdf(b) - below;
  Distribution d = DistributionOf(init::Normal{t.mean, t.std});
  d.kind = Distribution::kTruncatedNormal;
  d.low = AtLeast(low);
  d.high = AtMost(high);
  d.below = static_cast<float>(below);
  d.mass = static_cast<float>(mass);
  d.above = static_cast<float>(above);
  SAMESEED_RETURN_IF_ERROR(CheckWindow(d, low, high));
  return d;
}

uint64_t CostOf(format::Op op) {
  using format::Op;
  if (op == Op::kExp || op == Op::kExpm1 || op == Op::kLog) return 24;
  return op == Op::kDivide || op == Op::kSqrt ? 6 : 2;
}

absl::StatusOr<Source::Rule> Checked(const absl::StatusOr<Distribution>& distribution) {
  if (!distribution.ok()) return distribution.status();
  if (std::isinf(distribution->scale) || std::isinf(distribution->shift)) {
    return BadInput("a parameter is too large for f32");
  }
  return *distribution;
}

}  // namespace

bool Source::draws_words() const {
  return distribution() != nullptr || (input != nullptr && input->Any(&Source::draws_words));
}

uint64_t Source::Cost() const {
  const Overloaded of_rule = {
      [](const format::Distribution&) -> uint64_t { return 16; },
      [](const init::Literal&) -> uint64_t { return 48; },
      [](const init::Orthogonal&) -> uint64_t { return 48; },
      [&](const NormalizedRows&) -> uint64_t { return 48 + input->greatest_cost(); },
      [](const auto& /*copied*/) -> uint64_t { return 6; },
  };
  uint64_t cost = std::visit(of_rule, rule);
  for (const format::Program& step : steps) {
    cost += 2;
    for (const format::Instruction& instruction : step) cost += CostOf(instruction.op);
  }
  return cost;
}

absl::StatusOr<Source::Rule> Source::RuleOf(const Initializer& resolved) {
  const auto of = []<typename T>(const T& initializer) -> absl::StatusOr<Rule> {
    if constexpr (std::is_same_v<T, init::Bits>) {
      return Distribution{.kind = Distribution::kBits};
    } else if constexpr (requires { DistributionOf(initializer); }) {
      return Checked(DistributionOf(initializer));
    } else if constexpr (std::is_constructible_v<Rule, T>) {
      return initializer;
    } else {
      return absl::InternalError("the initializer has not been resolved");
    }
  };
  return std::visit(of, resolved);
}

}  // namespace sameseed
