// A YAML or JSON document as a tree of text with line numbers, read with libyaml. Scalars stay
// text, so that no number is ever misread by YAML's own typing rules.
#ifndef SAMESEED_CORE_SPEC_YAML_H_
#define SAMESEED_CORE_SPEC_YAML_H_

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed::yaml {

struct Node {
  enum Kind : uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = kNull;
  bool plain = false;  // Written without quotes.
  uint8_t depth = 0;
  int line = 1;
  uint64_t weight = 1;  // About how many bytes it stands for, with aliases expanded.
  std::string text;
  // A map's are key, value, key, value..., with merge keys applied. Keys are distinct scalars.
  std::vector<const Node*> children;
};

class Document {
 public:
  // `text` comes from DecodeText. Errors begin with the line number and a colon.
  static absl::StatusOr<Document> Parse(const std::string& text);

  Document(Document&&) = default;
  Document& operator=(Document&&) = default;

  const Node& root() const { return *root_; }

 private:
  Document() = default;

  std::deque<Node> nodes_;  // Aliases make this a graph, so the document owns every node.
  const Node* root_ = nullptr;
};

}  // namespace sameseed::yaml

#endif  // SAMESEED_CORE_SPEC_YAML_H_
