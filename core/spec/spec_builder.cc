#include "core/spec/spec_builder.h"

#include <vector>

#include "core/base/numbers.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/syntax/expression.h"

namespace sameseed {
namespace {

template <typename T, typename Out>
absl::Status Assign(absl::StatusOr<T> parsed, Out& out) {
  SAMESEED_ASSIGN_OR_RETURN(out, std::move(parsed));
  return absl::OkStatus();
}

template <typename Parse, typename T>
absl::Status AssignEach(absl::Span<const absl::string_view> texts, Parse parse,
                        SharedList<T>& out) {
  std::vector<T> items;
  for (const absl::string_view text : texts) {
    SAMESEED_ASSIGN_OR_RETURN(items.emplace_back(), parse(text));
  }
  out = SharedList(std::move(items));
  return absl::OkStatus();
}

Dtype DefaultDtype(const TensorSpec& spec, const Settings& defaults) {
  if (std::holds_alternative<init::Bits>(spec.init)) return Dtype::kU32;
  const Dtype dtype = defaults.dtype.value_or(Dtype::kF32);
  return Info(dtype).takes_scaling() && spec.shape.size() < 2 ? Dtype::kBf16 : dtype;
}

}  // namespace

std::optional<absl::Status> Settings::Set(absl::string_view field, absl::string_view text) {
  if (field == "seed") return Assign(ParseUint64(text), seed);
  if (field == "dtype") return Assign(ParseDtype(text), dtype);
  if (field == "scaling") return Assign(ParseScaling(text), scaling);
  return std::nullopt;
}

Settings Settings::Over(const Settings& defaults) const {
  return {seed ? seed : defaults.seed, dtype ? dtype : defaults.dtype,
          scaling ? scaling : defaults.scaling};
}

absl::StatusOr<TensorPart> PartBuilder::Build(const Shape& whole) const {
  if (!slice && !view && shape && strides)
    return TensorPart{{start.value_or(0), *shape, *strides}, init, steps};
  if (start || shape || strides || (!slice && !view)) {
    return BadInput("give a slice, with a view if need be, or else start, shape and strides");
  }
  if (view && Elements(*view) != Elements(whole)) {
    return BadInput("view: ", FormatShape(*view), " has ", Elements(*view),
                    " elements, but the tensor has ", Elements(whole));
  }
  SAMESEED_ASSIGN_OR_RETURN(
      View sliced, At("slice", slice.value_or(Subscript()).Of(View::Of(view.value_or(whole)))));
  return TensorPart{std::move(sliced), init, steps};
}

bool SpecBuilder::TakesList(absl::string_view field) {
  return field == "then" || field == "zero_rows";
}

absl::Status SpecBuilder::Set(absl::string_view field, absl::Span<const absl::string_view> texts,
                              Indices* indices) {
  const auto step = [&](absl::string_view text) { return ParseStep(text, indices); };
  if (field == "then") return AssignEach(texts, step, steps);
  if (field == "zero_rows") return AssignEach(texts, ParseUint64, zero_rows);
  if (texts.size() != 1) return BadInput("must be a single value, not a list");
  if (field == "shape") return Assign(ParseShape(texts[0]), shape);
  if (field == "init") return Assign(ParseInitializer(texts[0], indices), init);
  if (field == "stream") return Assign(ParseUint64(texts[0]), stream);
  if (field == "offset") return Assign(ParseUint64(texts[0]), offset);
  if (const std::optional<absl::Status> status = settings.Set(field, texts[0])) return *status;
  return BadInput("a tensor has no such field");
}

absl::StatusOr<TensorSpec> SpecBuilder::Draft() const {
  if (!shape) return BadInput("shape: is missing");
  if (!init) return BadInput("init: is missing");
  std::vector<TensorPart> built;
  for (const PartBuilder& part : parts) {
    SAMESEED_ASSIGN_OR_RETURN(
        TensorPart next, At(absl::StrCat("parts: part ", built.size() + 1), part.Build(*shape)));
    built.push_back(std::move(next));
  }
  return TensorSpec{.shape = *shape,
                    .init = *init,
                    .steps = steps,
                    .zero_rows = zero_rows,
                    .parts = SharedList(std::move(built)),
                    .normalize = normalize};
}

absl::StatusOr<Plan> SpecBuilder::Build(std::string name, const Settings& defaults, uint32_t format,
                                        Budget* budget) const {
  SAMESEED_ASSIGN_OR_RETURN(TensorSpec spec, Draft());
  const std::optional<uint64_t> seed = settings.Over(defaults).seed;
  spec.sequence = {seed.value_or(0), stream ? *stream : StreamOf(name), offset};
  spec.name = std::move(name);
  spec.dtype = settings.dtype.value_or(DefaultDtype(spec, defaults));
  const Encoding by_default = {spec.dtype, defaults.scaling.value_or(Scaling::kNone)};
  spec.scaling = settings.scaling.value_or(by_default.WithDtype(spec.dtype).scaling);
  SAMESEED_ASSIGN_OR_RETURN(Plan plan, Plan::Make(std::move(spec), format, budget));
  if (!seed) {
    return BadInput("seed: there is no default seed; give one with --seed, or in the manifest");
  }
  return plan;
}

}  // namespace sameseed
