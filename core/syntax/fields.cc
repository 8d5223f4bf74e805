#include "core/syntax/fields.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/base/document_text.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/document/document.h"

namespace sameseed {
namespace {

using document::Node;

// Inside { } or [ ], YAML splits normal(mean=0, std=1) at its comma.
absl::Status WithCommaAdvice(const absl::Status& error, const Node& map, size_t key) {
  const auto unbalanced = [](const Node* item) {
    return item->plain && std::count(item->text.begin(), item->text.end(), '(') >
                              std::count(item->text.begin(), item->text.end(), ')');
  };
  const std::vector<const Node*>& items = map.children[key + 1]->children;
  if (items.size() > 1 && std::any_of(items.begin(), items.end() - 1, unbalanced)) {
    return BadInput("inside [ ], a value with a comma needs quotes round it");
  }
  const std::string& text = map.children[key + 1]->text;
  const bool split = key + 2 < map.children.size() && map.children[key + 3]->text.empty() &&
                     map.children[key + 3]->kind == Node::kNull && absl::StrContains(text, '(');
  return split ? BadInput("inside { }, a value with a comma needs quotes round it") : error;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const document::Document>> ParseDocument(absl::string_view bytes,
                                                                        absl::string_view shown,
                                                                        absl::string_view wanted,
                                                                        size_t most_bytes) {
  if (const std::string what = DescribeImpostor(bytes); !what.empty())
    return BadInput(shown, ": ", what);
  const bool safetensors =
      bytes.size() > 8 && bytes.substr(5, 4) == absl::string_view("\0\0\0{", 4);
  if (safetensors || absl::StartsWith(bytes, "\x93NUMPY")) {
    return BadInput(shown, ": holds weights, but ", wanted,
                    " is needed here; only verify and diff read weights");
  }
  if (bytes.size() > most_bytes)
    return BadInput(shown, ": is over the limit of ", most_bytes >> 20, " MiB");
  SAMESEED_ASSIGN_OR_RETURN(const std::string text, At(shown, DecodeText(bytes)));
  absl::StatusOr<document::Document> parsed = document::Document::Parse(text);
  if (!parsed.ok()) return BadInput(shown, ":", parsed.status().message());
  return std::make_shared<const document::Document>(*std::move(parsed));
}

absl::Status ForEachField(const Node& map, absl::Span<const absl::string_view> keys,
                          absl::FunctionRef<absl::Status(absl::string_view, const Node&)> read,
                          int* line) {
  if (map.kind != Node::kMap) return BadInput("must be a mapping, with keys such as ", keys[0]);
  for (size_t i = 0; i < map.children.size(); i += 2) {
    const Node& key = *map.children[i];
    if (line != nullptr) *line = key.line;
    const auto* const known = std::find(keys.begin(), keys.end(), key.text);
    if (known == keys.end())
      return BadInput(UnknownName("key", key.text, {keys.begin(), keys.end()}));
    const absl::Status status = read(*known, *map.children[i + 1]);
    if (!status.ok()) return At(*known, WithCommaAdvice(status, map, i));
  }
  return absl::OkStatus();
}

const Node* FindField(const Node& map, absl::string_view key) {
  for (size_t i = 0; map.kind == Node::kMap && i < map.children.size(); i += 2) {
    if (map.children[i]->text == key) return map.children[i + 1];
  }
  return nullptr;
}

absl::Status ReadShape(const Node& node, Shape& shape) {
  if (node.kind != Node::kList) return ReadScalar(node, ParseShape, shape);
  for (const Node* size : node.children)
    SAMESEED_RETURN_IF_ERROR(ReadScalar(*size, ParseUint64, shape.emplace_back()));
  return CheckShape(shape);
}

}  // namespace sameseed
