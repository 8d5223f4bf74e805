#include "core/spec/spec_reader.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "core/document/document.h"

namespace sameseed {
namespace {

using document::Node;

absl::Status ReadAxes(const Node& node, Axes& axes) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<absl::string_view> texts, TextsOf(node));
  for (const absl::string_view text : texts) {
    for (const absl::string_view item : ListItems(text)) {
      SAMESEED_ASSIGN_OR_RETURN(axes.emplace_back(), ParseInteger(item));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadStrides(const Node& node, Shape& strides) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<absl::string_view> texts, TextsOf(node));
  for (const absl::string_view text : texts) {
    SAMESEED_ASSIGN_OR_RETURN(strides.emplace_back(), ParseUint64(text));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SpecReader::Read(absl::string_view field, const Node& value, SpecBuilder& spec) {
  if (field == "shape") return ReadShape(value, spec.shape.emplace());
  if (field == "init" || field == "norm") {
    if (spec.init) return BadInput("give either init or norm, not both");
    return field == "init" ? ReadInit(value, spec.init) : ReadNorm(value, spec);
  }
  if (field == "normalize") return ReadNormalize(value, spec);
  if (field == "parts") {
    if (value.kind != Node::kList)
      return BadInput("must be a list, such as [{slice: \"0:8\", init: ones}]");
    if (value.children.size() > kMaxParts)
      return BadInput("is over the limit of ", kMaxParts, " parts");
    std::vector<PartBuilder> parts(value.children.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      SAMESEED_RETURN_IF_ERROR(
          At(absl::StrCat("part ", i + 1), ReadPart(*value.children[i], parts[i])));
    }
    spec.parts = SharedList(std::move(parts));
    return absl::OkStatus();
  }
  if (SpecBuilder::TakesList(field)) {
    SAMESEED_ASSIGN_OR_RETURN(const std::vector<absl::string_view> texts, TextsOf(value));
    return spec.Set(field, texts, &indices);
  }
  SAMESEED_ASSIGN_OR_RETURN(const absl::string_view text, TextOf(value));
  return spec.Set(field, {text});
}

absl::Status SpecReader::ReadInit(const Node& value, std::optional<Initializer>& init) {
  SAMESEED_ASSIGN_OR_RETURN(const absl::string_view text, TextOf(value));
  if (const auto known = initializers_.find(text); known != initializers_.end()) {
    init = known->second;
    return absl::OkStatus();
  }
  SAMESEED_ASSIGN_OR_RETURN(Initializer parsed, ParseInitializer(text, &indices));
  if (!indices.used) initializers_.emplace(text, parsed);
  init = std::move(parsed);
  return absl::OkStatus();
}

absl::Status SpecReader::ReadPart(const Node& value, PartBuilder& part) {
  const auto read = [&](absl::string_view key, const Node& field) -> absl::Status {
    if (key == "view") return ReadShape(field, part.view.emplace());
    if (key == "start") return ReadScalar(field, ParseUint64, part.start);
    if (key == "shape") return ReadShape(field, part.shape.emplace());
    if (key == "strides") return ReadStrides(field, part.strides.emplace());
    if (key == "init") return ReadInit(field, part.init);
    SAMESEED_ASSIGN_OR_RETURN(const std::vector<absl::string_view> texts, TextsOf(field));
    if (key == "slice") {
      SAMESEED_ASSIGN_OR_RETURN(part.slice, Subscript::Parse(absl::StrJoin(texts, ",")));
      return absl::OkStatus();
    }
    SpecBuilder steps;
    SAMESEED_RETURN_IF_ERROR(steps.Set(key, texts, &indices));
    part.steps = steps.steps;
    return absl::OkStatus();
  };
  return ForEachField(value, {"slice", "view", "start", "shape", "strides", "init", "then"}, read);
}

absl::Status SpecReader::ReadNorm(const Node& value, SpecBuilder& spec) {
  init::Norm norm;
  const auto read = [&](absl::string_view key, const Node& field) -> absl::Status {
    if (key == "axes") return ReadAxes(field, norm.axes);
    if (field.kind != Node::kMap) return TextOf(field).status();
    SpecBuilder of;
    SAMESEED_RETURN_IF_ERROR(ForEachField(
        field, {"shape", "init", "then", "parts", "zero_rows", "normalize"},
        [&](absl::string_view stage, const Node& node) { return Read(stage, node, of); }));
    SAMESEED_ASSIGN_OR_RETURN(TensorSpec draft, of.Draft());
    norm.of = std::make_shared<TensorSpec>(std::move(draft));
    return absl::OkStatus();
  };
  SAMESEED_RETURN_IF_ERROR(ForEachField(value, {"of", "axes"}, read));
  if (value.children.size() != 4) return BadInput("needs both of and axes");
  spec.init = std::move(norm);
  return absl::OkStatus();
}

absl::Status SpecReader::ReadNormalize(const Node& value, SpecBuilder& spec) {
  auto normalize = std::make_shared<Normalize>();
  spec.normalize = normalize;
  if (value.kind != Node::kMap) return ReadAxes(value, normalize->axes);
  const auto real = [&](absl::string_view text) -> absl::StatusOr<double> {
    SAMESEED_ASSIGN_OR_RETURN(const Number number, ParseArithmetic(text, &indices));
    return number.real;
  };
  SAMESEED_RETURN_IF_ERROR(
      ForEachField(value, {"axes", "to"}, [&](absl::string_view key, const Node& field) {
        return key == "axes" ? ReadAxes(field, normalize->axes)
                             : ReadScalar(field, real, normalize->to);
      }));
  return FindField(value, "axes") != nullptr ? absl::OkStatus() : BadInput("axes: is missing");
}

}  // namespace sameseed
