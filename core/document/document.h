// A YAML or JSON document as a tree of text with line numbers. Scalars stay text, so that no number
// is ever misread by a format's own typing rules.
#ifndef SAMESEED_CORE_DOCUMENT_DOCUMENT_H_
#define SAMESEED_CORE_DOCUMENT_DOCUMENT_H_

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed::document {

// The limit on a document's scalars, lists and mappings together.
inline constexpr size_t kMaxNodes = 24 << 20;

// YAML looks only so far ahead for the colon after a key, unless a question mark comes before it.
inline constexpr size_t kLongestPlainKey = 1000;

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
  // `text` comes from DecodeText. It is JSON if it is strictly that, and otherwise YAML. Errors
  // begin with the line number and a colon.
  static absl::StatusOr<Document> Parse(const std::string& text);

  Document(Document&&) = default;
  Document& operator=(Document&&) = default;

  // Lasts as long as the document.
  const Node& root() const { return *root_; }

 private:
  friend class TreeBuilder;
  Document() = default;

  std::deque<Node> nodes_;  // Aliases make this a graph, so the document owns every node.
  const Node* root_ = nullptr;
};

// The first key of a document that starts as a mapping, whatever comes after it. Otherwise empty.
std::string FirstKey(const std::string& text);

// The text of a scalar, or else an error that says what the node is instead.
absl::StatusOr<absl::string_view> TextOf(const Node& node);

// The texts of a list's items. A lone scalar stands for a list of one.
absl::StatusOr<std::vector<absl::string_view>> TextsOf(const Node& node);

}  // namespace sameseed::document

#endif  // SAMESEED_CORE_DOCUMENT_DOCUMENT_H_
