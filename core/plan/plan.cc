#include "core/plan/plan.h"

#include <algorithm>
#include <cmath>

#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/arrangement.h"
#include "core/plan/stages.h"
#include "core/syntax/expression.h"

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
        if (source.gives_words()) return absl::OkStatus();
        for (const uint32_t word : {0U, UINT32_MAX}) {
          SAMESEED_RETURN_IF_ERROR(
              CheckReach(source, encoding, ValueOf(format::kQuantileTable, distribution, word)));
        }
        return absl::OkStatus();
      },
      [&](const init::Constant& constant) { return CheckValue(source, encoding, constant.value); },
      [&](const init::Literal& literal) {
        const auto fits = [&](const Number& n) { return CheckValue(source, encoding, n).ok(); };
        if (literal.extremes != nullptr && std::ranges::all_of(*literal.extremes, fits))
          return absl::OkStatus();
        for (const Number& value : *literal.values) {
          SAMESEED_RETURN_IF_ERROR(CheckValue(source, encoding, value));
        }
        return absl::OkStatus();
      },
      [&](const init::Orthogonal& orthogonal) {
        return CheckReach(source, encoding, orthogonal.gain);
      },
      [&](const Source::NormalizedRows& rows) { return CheckReach(source, encoding, rows.to); },
      // Eye and dirac always fit, and norms are checked as they are made.
      [](const auto& /*other*/) { return absl::OkStatus(); },
  };
  return std::visit(check, source.rule);
}

absl::Status CheckDtype(const Source& source, Dtype dtype) {
  const DtypeInfo& info = Info(dtype);
  if (source.gives_words()) {
    if (dtype == Dtype::kU32) return absl::OkStatus();
    return BadInput("bits gives u32 words, not ", info.name, "; leave the dtype out");
  }
  if (!info.is_integer() || source.Is<init::Constant>() || source.Is<init::Literal>())
    return absl::OkStatus();
  return BadInput(info.name, " takes only zeros, ones, constant and literal; use a ",
                  "floating-point dtype, or bits for random u32 words");
}

absl::Status CheckEncoding(const Values& values, Encoding encoding) {
  for (const Source& source : values.sources())
    SAMESEED_RETURN_IF_ERROR(At("dtype", CheckDtype(source, encoding.dtype)));
  SAMESEED_RETURN_IF_ERROR(At("scaling", encoding.Check(values.shape())));
  if (encoding.exact() && values.Any(&Source::has_steps)) {
    return BadInput("then: steps need a floating-point dtype, not ", Info(encoding.dtype).name);
  }
  for (const Source& source : values.sources())
    SAMESEED_RETURN_IF_ERROR(At("init", CheckFits(source, encoding)));
  return absl::OkStatus();
}

// The inputs of tables are f32, whatever the tensor's own encoding.
absl::Status CheckInputs(const Values& values) {
  for (const Source& source : values.sources()) {
    if (source.input == nullptr) continue;
    SAMESEED_RETURN_IF_ERROR(CheckEncoding(*source.input, {}));
    SAMESEED_RETURN_IF_ERROR(CheckInputs(*source.input));
  }
  return absl::OkStatus();
}

absl::Status CheckAmaxOf(const TensorSpec& spec) {
  const auto* arranged = std::get_if<init::Arranged>(&spec.init);
  if (arranged == nullptr || arranged->amax_of == nullptr) return absl::OkStatus();
  if (!Encoding{spec.dtype, spec.scaling}.has_global_scale())
    return BadInput("is only for the nvfp4 scalings, which have a global scale");
  const Values& values = arranged->amax_of->values;  // Any values but words are f32 already.
  return values.has_words() ? CheckEncoding(values, {}) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> Plan::Make(TensorSpec spec, uint32_t format, Budget* budget) {
  return InDefaultFloatEnvironment([&]() -> absl::StatusOr<Plan> {
    SAMESEED_RETURN_IF_ERROR(At("format", CheckFormat(format)));
    SAMESEED_RETURN_IF_ERROR(At("name", CheckName(spec.name)));
    Budget own;
    if (budget == nullptr) budget = &own;
    const uint64_t before = budget->spent();
    SAMESEED_ASSIGN_OR_RETURN(Values values, ValuesOf(spec, *budget));
    SAMESEED_RETURN_IF_ERROR(CheckEncoding(values, {spec.dtype, spec.scaling}));
    if (!std::holds_alternative<init::Arranged>(spec.init))
      SAMESEED_RETURN_IF_ERROR(CheckInputs(values));
    SAMESEED_RETURN_IF_ERROR(At("amax_of", CheckAmaxOf(spec)));
    const uint64_t size_bound = SizeBound(spec) - spec.name.size();
    return Plan(format, budget->spent() - before, size_bound, std::move(spec), std::move(values));
  });
}

uint64_t Plan::pieces() const {
  const Arrangement* arrangement = ArrangementOf(*this);
  if (arrangement == nullptr) return pieces_;
  return arrangement->pieces + (AmaxOf(*this) != nullptr ? AmaxOf(*this)->pieces : 0);
}

Plan Plan::OfInput(const Source& source) const {
  return {format_, 0, 0, {spec_.name, source.input->shape()}, *source.input};
}

Plan Plan::OfGlobalScale() const {
  const Arrangement* others = AmaxOf(*this);
  const Values& values = others != nullptr ? others->values : values_;
  return {format_,
          0,
          0,
          {.name = spec_.name,
           .shape = values.shape(),
           .dtype = Dtype::kF8E4m3fn,
           .scaling = Scaling::kTensor},
          values};
}

Plan Plan::Renamed(std::string name, std::optional<uint64_t> stream) const {
  Plan plan(format_, pieces_, size_bound_, spec_, stream ? values_.WithStream(*stream) : values_);
  plan.spec_.name = std::move(name);
  if (stream) plan.spec_.sequence.stream = *stream;
  return plan;
}

absl::StatusOr<Plan> Plan::Encoded(Encoding encoding) const {
  if (encoding == this->encoding()) return *this;
  SAMESEED_RETURN_IF_ERROR(
      InDefaultFloatEnvironment([&] { return CheckEncoding(values_, encoding); }));
  Plan plan = *this;
  plan.spec_.dtype = encoding.dtype;
  plan.spec_.scaling = encoding.scaling;
  return plan;
}

}  // namespace sameseed
