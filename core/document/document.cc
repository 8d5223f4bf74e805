#include "core/document/document.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/document/json.h"
#include "core/document/yaml.h"

namespace sameseed::document {

absl::StatusOr<Document> Document::Parse(const std::string& text) {
  if (!absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "{")) return ParseYaml(text);
  std::optional<absl::StatusOr<Document>> json = ParseJson(text);
  return json ? *std::move(json) : ParseYaml(WithStringsRequoted(text));
}

absl::StatusOr<absl::string_view> TextOf(const Node& node) {
  if (node.kind == Node::kScalar) return absl::string_view(node.text);
  if (node.kind == Node::kNull) return BadInput("has no value");
  return BadInput("must be a single value, not ",
                  node.kind == Node::kList ? "a list" : "a mapping");
}

absl::StatusOr<std::vector<absl::string_view>> TextsOf(const Node& node) {
  const std::vector<const Node*> self = {&node};
  std::vector<absl::string_view> texts;
  for (const Node* item : node.kind == Node::kList ? node.children : self) {
    SAMESEED_ASSIGN_OR_RETURN(texts.emplace_back(), TextOf(*item));
  }
  return texts;
}

}  // namespace sameseed::document
