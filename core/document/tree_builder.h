// Builds a document from a parser's events, so that limits are met before memory or stack is spent.
#ifndef SAMESEED_CORE_DOCUMENT_TREE_BUILDER_H_
#define SAMESEED_CORE_DOCUMENT_TREE_BUILDER_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/document/document.h"

namespace sameseed::document {

// Errors begin with the line number and a colon. An anchor may be empty.
class TreeBuilder {
 public:
  // The line of the events that follow.
  void set_line(int line) { line_ = line; }

  // A `plain` scalar had no quotes, and so may spell null.
  absl::Status Scalar(std::string text, bool plain, const std::string& anchor = "");
  absl::Status Alias(const std::string& anchor);
  absl::Status Open(Node::Kind kind, std::string anchor = "");
  absl::Status Close();

  Document Finish() &&;

 private:
  Node& NewNode(Node::Kind kind);
  absl::Status TooDeep() const;
  absl::Status Attach(const Node& node, const std::string& anchor);

  Document document_;
  std::vector<std::pair<Node*, std::string>> open_;
  absl::flat_hash_map<std::string, const Node*> anchors_;
  uint64_t alias_weight_ = 0;
  int line_ = 1;
};

}  // namespace sameseed::document

#endif  // SAMESEED_CORE_DOCUMENT_TREE_BUILDER_H_
