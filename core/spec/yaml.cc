#include "core/spec/yaml.h"

#include <yaml.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/spec/json_as_yaml.h"

namespace sameseed::yaml {
namespace {

constexpr size_t kMaxNesting = 32;
constexpr size_t kMaxNodes = 24 << 20;
constexpr uint64_t kMaxAliasWeight = 256 << 20;

absl::string_view View(const yaml_char_t* text, size_t size) {
  return {reinterpret_cast<const char*>(text), size};
}

std::string Anchor(const yaml_char_t* anchor) {
  return anchor == nullptr ? "" : reinterpret_cast<const char*>(anchor);
}

absl::Status SyntaxError(const yaml_parser_t& parser, absl::string_view text) {
  const std::string problem = parser.problem == nullptr ? "out of memory" : parser.problem;
  if (parser.error == YAML_READER_ERROR) {
    const absl::string_view before = text.substr(0, parser.problem_offset);
    return BadInput(std::count(before.begin(), before.end(), '\n') + 1, ": ", problem,
                    "; a manifest is text, in UTF-8 or UTF-16");
  }
  absl::string_view line = text;
  for (size_t i = 0; i < parser.problem_mark.line; ++i) line.remove_prefix(line.find('\n') + 1);
  line = line.substr(0, line.find('\n'));
  const absl::string_view content = absl::StripLeadingAsciiWhitespace(line);
  std::string advice;
  if (absl::StrContains(line.substr(0, line.size() - content.size()), '\t')) {
    advice = "; indent with spaces, not tabs";
  } else if (absl::StartsWith(content, "<<<<<<<") || absl::StrContains(text, "\n<<<<<<< ")) {
    advice = "; the file holds an unresolved merge conflict";
  } else if (const size_t at = text.find("\u00a0"); at != absl::string_view::npos) {
    advice = absl::StrCat("; line ", std::count(text.begin(), text.begin() + at, '\n') + 1,
                          " holds a no-break space (U+00A0)");
  } else if (absl::StartsWith(content, "```")) {
    advice = "; remove the Markdown fence";
  } else if (absl::StartsWith(text, "//") || absl::StrContains(text, " // ") ||
             absl::StrContains(text, "\n//")) {
    advice = "; comments start with #, not //";
  } else if (absl::StrContains(content, "..") || absl::StrContains(content, "([")) {
    advice = "; put quotes round text that holds {ranges} or [lists]";
  } else if (parser.context != nullptr) {
    advice = absl::StrCat(" ", parser.context, " from line ", parser.context_mark.line + 1);
  }
  return BadInput(parser.problem_mark.line + 1, ": invalid YAML: ", problem, advice);
}

bool IsMergeKey(const Node& key) { return key.plain && key.text == "<<"; }

// Refuses repeated keys, and replaces merge keys by what they bring.
absl::Status FinishMap(Node& map) {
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

// Builds the tree from libyaml's events, so that limits are met before memory or stack is spent.
class Builder {
 public:
  explicit Builder(std::deque<Node>& nodes) : nodes_(nodes) {}

  const Node* root() { return root_ != nullptr ? root_ : &nodes_.emplace_back(); }

  absl::Status Add(const yaml_event_t& event) {
    line_ = static_cast<int>(event.start_mark.line) + 1;
    if (nodes_.size() > kMaxNodes) return BadInput(line_, ": is over the limit of 24 Mi values");
    switch (event.type) {
      case YAML_SCALAR_EVENT:
        return Scalar(event);
      case YAML_ALIAS_EVENT:
        return Alias(Anchor(event.data.alias.anchor));
      case YAML_SEQUENCE_START_EVENT:
        return Open(Node::kList, Anchor(event.data.sequence_start.anchor));
      case YAML_MAPPING_START_EVENT:
        return Open(Node::kMap, Anchor(event.data.mapping_start.anchor));
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT:
        return Close();
      default:
        return absl::OkStatus();
    }
  }

 private:
  Node& NewNode(Node::Kind kind) {
    Node& node = nodes_.emplace_back();
    node.kind = kind;
    node.line = line_;
    return node;
  }

  absl::Status TooDeep() const {
    return BadInput(line_, ": nesting is over the limit of ", kMaxNesting, " deep");
  }

  absl::Status Scalar(const yaml_event_t& event) {
    Node& node = NewNode(Node::kScalar);
    node.text = std::string(View(event.data.scalar.value, event.data.scalar.length));
    node.plain = event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    node.weight += node.text.size();
    if (node.plain &&
        (node.text.empty() || node.text == "~" || absl::EqualsIgnoreCase(node.text, "null"))) {
      node.kind = Node::kNull;
    }
    return Attach(node, Anchor(event.data.scalar.anchor));
  }

  absl::Status Alias(const std::string& anchor) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      return BadInput(line_, ": the alias ", Excerpt(anchor), " has no finished anchor before it");
    }
    alias_weight_ += found->second->weight;
    if (alias_weight_ > kMaxAliasWeight) {
      return BadInput(line_, ": aliases expand to more than the limit of 256 MiB");
    }
    if (open_.size() + found->second->depth > kMaxNesting) return TooDeep();
    return Attach(*found->second, "");
  }

  absl::Status Open(Node::Kind kind, std::string anchor) {
    if (open_.size() == kMaxNesting) return TooDeep();
    open_.emplace_back(&NewNode(kind), std::move(anchor));
    open_.back().first->depth = 1;
    return absl::OkStatus();
  }

  absl::Status Close() {
    const auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node->kind == Node::kMap) SAMESEED_RETURN_IF_ERROR(FinishMap(*node));
    return Attach(*node, anchor);
  }

  absl::Status Attach(const Node& node, const std::string& anchor) {
    if (!anchor.empty()) anchors_[anchor] = &node;
    if (!open_.empty()) {
      Node& parent = *open_.back().first;
      parent.children.push_back(&node);
      parent.weight += node.weight + 8;
      parent.depth = std::max<uint8_t>(parent.depth, node.depth + 1);
    } else if (node.kind != Node::kNull) {
      if (root_ != nullptr) return BadInput(node.line, ": a second YAML document starts here");
      root_ = &node;
    }
    return absl::OkStatus();
  }

  std::deque<Node>& nodes_;
  std::vector<std::pair<Node*, std::string>> open_;
  absl::flat_hash_map<std::string, const Node*> anchors_;
  uint64_t alias_weight_ = 0;
  const Node* root_ = nullptr;
  int line_ = 1;
};

}  // namespace

absl::StatusOr<Document> Document::Parse(const std::string& text) {
  const bool json = absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "{");
  const std::string respelt = json ? JsonAsYaml(text) : "";
  const std::string& input = json ? respelt : text;

  yaml_parser_t parser;
  if (yaml_parser_initialize(&parser) == 0) return absl::ResourceExhaustedError("out of memory");
  const absl::Cleanup free_parser = [&] { yaml_parser_delete(&parser); };
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(input.data()),
                               input.size());
  yaml_parser_set_encoding(&parser, YAML_UTF8_ENCODING);

  Document document;
  Builder builder(document.nodes_);
  for (bool ended = false; !ended;) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) return SyntaxError(parser, input);
    const absl::Cleanup free_event = [&] { yaml_event_delete(&event); };
    SAMESEED_RETURN_IF_ERROR(builder.Add(event));
    ended = event.type == YAML_STREAM_END_EVENT;
  }
  document.root_ = builder.root();
  return document;
}

}  // namespace sameseed::yaml
