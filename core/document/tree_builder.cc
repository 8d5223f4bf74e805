#include "core/document/tree_builder.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed::document {
namespace {

constexpr size_t kMaxNesting = 32;
constexpr uint64_t kMaxAliasWeight = 256 << 20;

bool IsMergeKey(const Node& key) { return key.plain && key.text == "<<"; }

// Whether a map has few keys, which are distinct scalars and no merge keys. Most maps are so.
bool IsSmallAndPlain(const Node& map) {
  const std::vector<const Node*>& children = map.children;
  if (children.size() > 16) return false;
  for (size_t i = 0; i < children.size(); i += 2) {
    if (children[i]->kind != Node::kScalar || IsMergeKey(*children[i])) return false;
    for (size_t j = 0; j < i; j += 2) {
      if (children[i]->text == children[j]->text) return false;
    }
  }
  return true;
}

// Refuses repeated keys, and replaces merge keys by what they bring.
absl::Status FinishMap(Node& map) {
  if (IsSmallAndPlain(map)) return absl::OkStatus();
  absl::flat_hash_map<absl::string_view, int> lines;
  std::vector<const Node*> children;
  std::vector<const Node*> merged;
  children.reserve(map.children.size());
  lines.reserve(map.children.size() / 2);
  for (size_t i = 0; i < map.children.size(); i += 2) {
    const Node& key = *map.children[i];
    const Node* value = map.children[i + 1];
    if (key.kind == Node::kList || key.kind == Node::kMap) {
      return BadInput(key.line, ": a key must be text; put quotes round it");
    }
    if (IsMergeKey(key) && value->kind == Node::kList) {
      merged.insert(merged.end(), value->children.begin(), value->children.end());
    } else if (IsMergeKey(key)) {
      merged.push_back(value);
    } else if (const auto [first, fresh] = lines.emplace(key.text, key.line); fresh) {
      children.insert(children.end(), {&key, value});
    } else {
      return BadInput(key.line, ": duplicate ", Excerpt(key.text), ", first given on line ",
                      first->second);
    }
  }
  for (const Node* source : merged) {
    if (source->kind != Node::kMap) return BadInput(source->line, ": only mappings can be merged");
    for (size_t i = 0; i < source->children.size(); i += 2) {
      if (lines.emplace(source->children[i]->text, source->children[i]->line).second) {
        children.insert(children.end(), {source->children[i], source->children[i + 1]});
      }
    }
  }
  map.children = std::move(children);
  return absl::OkStatus();
}

}  // namespace

Node& TreeBuilder::NewNode(Node::Kind kind) {
  Node& node = document_.nodes_.emplace_back();
  node.kind = kind;
  node.line = line_;
  return node;
}

absl::Status TreeBuilder::TooDeep() const {
  return BadInput(line_, ": nesting is over the limit of ", kMaxNesting, " deep");
}

absl::Status TreeBuilder::Scalar(std::string text, bool plain, const std::string& anchor) {
  Node& node = NewNode(Node::kScalar);
  node.text = std::move(text);
  node.plain = plain;
  node.weight += node.text.size();
  if (node.plain &&
      (node.text.empty() || node.text == "~" || absl::EqualsIgnoreCase(node.text, "null"))) {
    node.kind = Node::kNull;
  }
  return Attach(node, anchor);
}

absl::Status TreeBuilder::Alias(const std::string& anchor) {
  const auto found = anchors_.find(anchor);
  if (found == anchors_.end()) {
    return BadInput(line_, ": the alias ", Excerpt(anchor), " has no finished anchor before it");
  }
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(12 * found->second->weight));
  alias_weight_ += found->second->weight;
  if (alias_weight_ > kMaxAliasWeight) {
    return BadInput(line_, ": aliases expand to more than the limit of 256 MiB");
  }
  if (open_.size() + found->second->depth > kMaxNesting) return TooDeep();
  return Attach(*found->second, "");
}

absl::Status TreeBuilder::Open(Node::Kind kind, std::string anchor) {
  if (open_.size() == kMaxNesting) return TooDeep();
  open_.emplace_back(&NewNode(kind), std::move(anchor));
  open_.back().first->depth = 1;
  if (kind == Node::kMap) open_.back().first->children.reserve(8);
  return absl::OkStatus();
}

absl::Status TreeBuilder::Close() {
  const auto [node, anchor] = std::move(open_.back());
  open_.pop_back();
  if (node->kind == Node::kMap) SAMESEED_RETURN_IF_ERROR(FinishMap(*node));
  return Attach(*node, anchor);
}

absl::Status TreeBuilder::Attach(const Node& node, const std::string& anchor) {
  if (document_.nodes_.size() > kMaxNodes + 1)
    return BadInput(line_, ": is over the limit of 24 Mi values");
  // Also for what a reader will make of it: numbers from text, and a spec from a map.
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(2 * sizeof(Node) + 12 * node.text.size() +
                                             (node.kind == Node::kMap ? 1024 : 0)));
  if (!anchor.empty()) anchors_[anchor] = &node;
  if (!open_.empty()) {
    Node& parent = *open_.back().first;
    parent.children.push_back(&node);
    parent.weight += node.weight + 8;
    parent.depth = std::max<uint8_t>(parent.depth, node.depth + 1);
  } else if (node.kind != Node::kNull) {
    if (document_.root_ != nullptr)
      return BadInput(node.line, ": a second YAML document starts here");
    document_.root_ = &node;
  }
  return absl::OkStatus();
}

Document TreeBuilder::Finish() && {
  if (document_.root_ == nullptr) document_.root_ = &document_.nodes_.emplace_back();
  return std::move(document_);
}

}  // namespace sameseed::document
