#include "core/spec/plan.h"

#include <algorithm>
#include <cmath>

#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/spec/expression.h"

namespace sameseed {
namespace {

// Steps are checked element by element, so what comes before them need only fit in f32.
absl::Status CheckReach(const Source& source, Encoding encoding, double value) {
  const auto rounded = static_cast<float>(value);
  if (!source.steps.empty() || !std::isfinite(rounded)) encoding = {Dtype::kF32};
  if (!encoding.Overflows(rounded)) return absl::OkStatus();
  if (std::isinf(value)) return BadInput("values can be too large for f32");
  return BadInput("values can reach ", absl::SixDigits(value), ", which is too large for ",
                  Info(encoding.dtype).name);
}

absl::Status CheckValue(const Source& source, Encoding encoding, const Number& value) {
  const DtypeInfo& info = Info(encoding.dtype);
  if (!info.is_integer()) return CheckReach(source, encoding, value.real);
  const std::optional<__int128> whole = value.Whole();
  if (whole && *whole >= info.least && *whole <= info.most) return absl::OkStatus();
  if (!whole && encoding.dtype == Dtype::kI64 && std::abs(value.real) >= 0x1p53 &&
      std::abs(value.real) <= 0x1p63) {
    return BadInput(FormatNumber(value),
                    " may have been rounded on its way here; write every digit");
  }
  return BadInput(info.name, " holds whole numbers from ", info.least, " to ", info.most, ", not ",
                  FormatNumber(value));
}

// Whether the encoding can hold every value of the source.
absl::Status CheckFits(const Source& source, Encoding encoding) {
  const Overloaded check = {
      [&](const format::Distribution& distribution) {
        if (distribution.kind == format::Distribution::kBits) return absl::OkStatus();
        for (const uint32_t word : {0U, UINT32_MAX}) {
          SAMESEED_RETURN_IF_ERROR(
              CheckReach(source, encoding, ValueOf(format::kQuantileTable, distribution, word)));
        }
        return absl::OkStatus();
      },
      [&](const init::Constant& constant) { return CheckValue(source, encoding, constant.value); },
      [&](const init::Literal& literal) {
        for (const Number& value : *literal.values) {
          SAMESEED_RETURN_IF_ERROR(CheckValue(source, encoding, value));
        }
        return absl::OkStatus();
      },
      [&](const init::Orthogonal& orthogonal) {
        return CheckReach(source, encoding, orthogonal.gain);
      },
      [](const auto& /*zeros_and_ones*/) { return absl::OkStatus(); },
  };
  return std::visit(check, source.rule);
}

absl::Status CheckDtype(const Initializer& initializer, Dtype dtype) {
  const DtypeInfo& info = Info(dtype);
  if (std::holds_alternative<init::Bits>(initializer)) {
    if (dtype == Dtype::kU32) return absl::OkStatus();
    return BadInput("bits gives u32 words, not ", info.name, "; leave the dtype out");
  }
  if (!info.is_integer() || std::holds_alternative<init::Constant>(initializer) ||
      std::holds_alternative<init::Literal>(initializer)) {
    return absl::OkStatus();
  }
  return BadInput(info.name, " takes only zeros, ones, constant and literal; use a ",
                  "floating-point dtype, or bits for random u32 words");
}

absl::Status CheckSteps(size_t steps, Encoding encoding) {
  if (steps > format::kMaxSteps)
    return BadInput("is over the limit of ", format::kMaxSteps, " steps");
  if (steps == 0 || !encoding.exact()) return absl::OkStatus();
  return BadInput("steps need a floating-point dtype, not ", Info(encoding.dtype).name);
}

// Also resolves the spec's initializer.
absl::StatusOr<Source> SourceOf(TensorSpec& spec) {
  SAMESEED_ASSIGN_OR_RETURN(spec.init, Resolve(spec.init, spec.shape));
  SAMESEED_ASSIGN_OR_RETURN(Source::Rule rule, Source::RuleOf(spec.init));
  Source source = {spec.shape, std::move(rule), spec.steps, spec.sequence};
  SAMESEED_RETURN_IF_ERROR(CheckFits(source, {spec.dtype, spec.scaling}));
  return source;
}

// Also sorts the spec's rows.
absl::Status ApplyZeroRows(TensorSpec& spec, Values& values) {
  if (spec.zero_rows.empty()) return absl::OkStatus();
  std::vector<uint64_t> rows(spec.zero_rows.begin(), spec.zero_rows.end());
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  if (spec.shape.empty() || rows.back() >= spec.shape[0]) {
    return BadInput("the shape ", FormatShape(spec.shape), " has no row ", rows.back());
  }
  const uint64_t row_size = Elements(spec.shape) / spec.shape[0];
  std::vector<Range> ranges;
  for (const uint64_t row : rows) {
    if (ranges.empty() || ranges.back().end != row * row_size) ranges.push_back({row * row_size});
    ranges.back().end = (row + 1) * row_size;
  }
  if (row_size > 0) values = values.WithZeros(ranges);
  spec.zero_rows = SharedList(std::move(rows));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> Plan::Make(TensorSpec spec, uint32_t format) {
  return InDefaultFloatEnvironment([&]() -> absl::StatusOr<Plan> {
    const Encoding encoding = {spec.dtype, spec.scaling};
    SAMESEED_RETURN_IF_ERROR(At("format", CheckFormat(format)));
    SAMESEED_RETURN_IF_ERROR(At("name", CheckName(spec.name)));
    SAMESEED_RETURN_IF_ERROR(At("shape", CheckShape(spec.shape)));
    SAMESEED_RETURN_IF_ERROR(At("dtype", CheckDtype(spec.init, spec.dtype)));
    SAMESEED_RETURN_IF_ERROR(At("scaling", encoding.Check(spec.shape)));
    SAMESEED_RETURN_IF_ERROR(At("then", CheckSteps(spec.steps.size(), encoding)));
    SAMESEED_ASSIGN_OR_RETURN(Source source, At("init", SourceOf(spec)));
    Values values(std::move(source));
    SAMESEED_RETURN_IF_ERROR(At("zero_rows", ApplyZeroRows(spec, values)));
    return Plan(format, std::move(spec), std::move(values));
  });
}

Plan Plan::Renamed(std::string name, std::optional<uint64_t> stream) const {
  Plan plan(format_, spec_, stream ? values_.WithStream(*stream) : values_);
  plan.spec_.name = std::move(name);
  if (stream) plan.spec_.sequence.stream = *stream;
  return plan;
}

absl::StatusOr<Plan> Plan::Encoded(Encoding encoding) const {
  if (encoding == this->encoding()) return *this;
  TensorSpec spec = spec_;
  spec.dtype = encoding.dtype;
  spec.scaling = encoding.scaling;
  return Make(std::move(spec), format_);
}

}  // namespace sameseed
