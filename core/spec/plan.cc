#include "core/spec/plan.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/base/float_environment.h"
#include "core/base/sha256.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/spec/expression.h"

namespace sameseed {
namespace {

using format::Distribution;
using format::kMaxSteps;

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

// Steps are checked element by element, so what comes before them need only fit in f32.
absl::Status CheckReach(const Plan& plan, double value) {
  const auto rounded = static_cast<float>(value);
  const Dtype dtype = plan.steps.empty() && std::isfinite(rounded) ? plan.dtype : Dtype::kF32;
  if (!Overflows(dtype, rounded)) return absl::OkStatus();
  if (std::isinf(value)) return BadInput("values can be too large for f32");
  return BadInput("values can reach ", absl::SixDigits(value), ", which is too large for ",
                  Info(dtype).name);
}

absl::Status CheckValue(const Plan& plan, const Number& value) {
  const DtypeInfo& info = Info(plan.dtype);
  if (!info.is_integer()) return CheckReach(plan, value.real);
  const std::optional<__int128> whole = value.Whole();
  if (whole && *whole >= info.least && *whole <= info.most) return absl::OkStatus();
  if (!whole && plan.dtype == Dtype::kI64 && std::abs(value.real) >= 0x1p53 &&
      std::abs(value.real) <= 0x1p63) {
    return BadInput(FormatNumber(value),
                    " may have been rounded on its way here; write every digit");
  }
  return BadInput(info.name, " holds whole numbers from ", info.least, " to ", info.most, ", not ",
                  FormatNumber(value));
}

absl::Status SetDistribution(Plan& plan, const absl::StatusOr<Distribution>& distribution) {
  SAMESEED_ASSIGN_OR_RETURN(plan.distribution, distribution);
  plan.random = true;
  if (std::isinf(distribution->scale) || std::isinf(distribution->shift)) {
    return BadInput("a parameter is too large for f32");
  }
  SAMESEED_RETURN_IF_ERROR(CheckReach(plan, ValueOf(format::kQuantileTable, *distribution, 0)));
  return CheckReach(plan, ValueOf(format::kQuantileTable, *distribution, UINT32_MAX));
}

absl::Status ResolveValues(Plan& plan) {
  SAMESEED_ASSIGN_OR_RETURN(plan.init, Resolve(plan.init, plan.shape));
  return std::visit(
      Overloaded{
          [&](const init::Bits&) {
            plan.random = true;
            return absl::OkStatus();
          },
          [&](const init::Uniform& u) { return SetDistribution(plan, DistributionOf(u)); },
          [&](const init::Normal& n) { return SetDistribution(plan, DistributionOf(n)); },
          [&](const init::TruncatedNormal& t) { return SetDistribution(plan, DistributionOf(t)); },
          [&](const init::Constant& c) { return CheckValue(plan, c.value); },
          [&](const init::Literal& literal) {
            for (const Number& value : *literal.values) {
              SAMESEED_RETURN_IF_ERROR(CheckValue(plan, value));
            }
            return absl::OkStatus();
          },
          [&](const init::Orthogonal& o) { return CheckReach(plan, o.gain); },
          [](const auto&) { return absl::OkStatus(); },
      },
      plan.init);
}

absl::Status CheckDtype(const Plan& plan) {
  const DtypeInfo& info = Info(plan.dtype);
  if (plan.Is<init::Bits>()) {
    if (plan.dtype == Dtype::kU32) return absl::OkStatus();
    return BadInput("bits gives u32 words, not ", info.name, "; leave the dtype out");
  }
  if (!info.is_integer() || plan.Is<init::Constant>() || plan.Is<init::Literal>()) {
    return absl::OkStatus();
  }
  return BadInput(info.name, " takes only zeros, ones, constant and literal; use a ",
                  "floating-point dtype, or bits for random u32 words");
}

absl::Status CheckScaling(const Plan& plan) {
  if (plan.scaling == Scaling::kNone) return absl::OkStatus();
  if (!Info(plan.dtype).is_fp8()) {
    return BadInput("scaling needs an fp8 dtype, such as f8_e4m3fn, not ", Info(plan.dtype).name);
  }
  if (plan.scaling != Scaling::kTensor && plan.shape.size() < 2) {
    return BadInput(Name(plan.scaling), " needs 2 or more dimensions, but the shape is ",
                    FormatShape(plan.shape), "; use dynamic");
  }
  // One band of blocks has its scales in memory at a time.
  if (plan.scaling == Scaling::kBlock && plan.shape.back() > uint64_t{1} << 30) {
    return BadInput("the last axis is over dynamic:block's limit of 2^30 elements");
  }
  return absl::OkStatus();
}

absl::Status CheckSteps(const Plan& plan) {
  if (plan.steps.size() > kMaxSteps) return BadInput("is over the limit of ", kMaxSteps, " steps");
  if (plan.steps.empty() || !Info(plan.dtype).is_integer()) return absl::OkStatus();
  return BadInput("steps need a floating-point dtype, not ", Info(plan.dtype).name);
}

absl::Status SortZeroRows(Plan& plan) {
  if (plan.zero_rows.empty()) return absl::OkStatus();
  std::vector<uint64_t> rows(plan.zero_rows.begin(), plan.zero_rows.end());
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  if (plan.shape.empty() || rows.back() >= plan.shape[0]) {
    return BadInput("the shape ", FormatShape(plan.shape), " has no row ", rows.back());
  }
  plan.zero_rows = SharedList(std::move(rows));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> MakePlan(TensorSpec spec) {
  return InDefaultFloatEnvironment([&]() -> absl::StatusOr<Plan> {
    Plan plan = {std::move(spec), false, {}};
    SAMESEED_RETURN_IF_ERROR(At("name", CheckName(plan.name)));
    SAMESEED_RETURN_IF_ERROR(At("shape", CheckShape(plan.shape)));
    SAMESEED_RETURN_IF_ERROR(At("dtype", CheckDtype(plan)));
    SAMESEED_RETURN_IF_ERROR(At("scaling", CheckScaling(plan)));
    SAMESEED_RETURN_IF_ERROR(At("then", CheckSteps(plan)));
    SAMESEED_RETURN_IF_ERROR(At("init", ResolveValues(plan)));
    SAMESEED_RETURN_IF_ERROR(At("zero_rows", SortZeroRows(plan)));
    return plan;
  });
}

absl::Status CheckName(absl::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return BadInput("the name is over the limit of ", kMaxNameBytes, " bytes");
  }
  return IsUtf8(name) ? absl::OkStatus() : BadInput("the name is not UTF-8");
}

absl::Status CheckFormat(uint64_t format) {
  if (format == format::kVersion) return absl::OkStatus();
  return BadInput("unknown format ", format, "; this release knows format ", format::kVersion);
}

uint64_t StreamOf(absl::string_view name) {
  uint64_t stream = 0;
  if (!name.empty()) std::memcpy(&stream, Sha256(name).data(), sizeof(stream));
  return stream;
}

bool Overflows(Dtype dtype, float value) {
  const DtypeInfo& info = Info(dtype);
  return !std::isfinite(value) || (info.size == 2 && format::Overflows(*info.narrow, value));
}

std::string Label(absl::string_view name) {
  if (name.size() > 300) return Excerpt(name);
  return name.empty() ? "" : Printable(name);
}

}  // namespace sameseed
