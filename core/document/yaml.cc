#include "core/document/yaml.h"

#include <yaml.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/document/tree_builder.h"

namespace sameseed::document {
namespace {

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
  } else if (absl::StrContains(problem, "unexpected ':'")) {
    advice = "; put a blank after each key's colon";
  } else if (absl::StrContains(problem, "expected '-' indicator")) {
    advice = absl::StrCat("; the \"- \" on line ", parser.context_mark.line + 1, " starts a list");
  } else if (absl::StrContains(content, "..") || absl::StrContains(content, "([")) {
    advice = "; put quotes round text that holds {ranges} or [lists]";
  } else if (parser.context != nullptr) {
    advice = absl::StrCat(" ", parser.context, " from line ", parser.context_mark.line + 1);
  }
  return BadInput(parser.problem_mark.line + 1, ": invalid YAML: ", problem, advice);
}

// Calls visit(event) until the text ends or that returns an error.
absl::Status ForEachEvent(const std::string& text,
                          absl::FunctionRef<absl::Status(const yaml_event_t&)> visit) {
  yaml_parser_t parser;
  if (yaml_parser_initialize(&parser) == 0) return absl::ResourceExhaustedError("out of memory");
  const absl::Cleanup free_parser = [&] { yaml_parser_delete(&parser); };
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()),
                               text.size());
  yaml_parser_set_encoding(&parser, YAML_UTF8_ENCODING);
  while (true) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) return SyntaxError(parser, text);
    const absl::Cleanup free_event = [&] { yaml_event_delete(&event); };
    if (event.type == YAML_STREAM_END_EVENT) return absl::OkStatus();
    SAMESEED_RETURN_IF_ERROR(visit(event));
  }
}

absl::Status Add(const yaml_event_t& event, TreeBuilder& builder) {
  builder.set_line(static_cast<int>(event.start_mark.line) + 1);
  switch (event.type) {
    case YAML_SCALAR_EVENT:
      return builder.Scalar(std::string(View(event.data.scalar.value, event.data.scalar.length)),
                            event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE,
                            Anchor(event.data.scalar.anchor));
    case YAML_ALIAS_EVENT:
      return builder.Alias(Anchor(event.data.alias.anchor));
    case YAML_SEQUENCE_START_EVENT:
      return builder.Open(Node::kList, Anchor(event.data.sequence_start.anchor));
    case YAML_MAPPING_START_EVENT:
      return builder.Open(Node::kMap, Anchor(event.data.mapping_start.anchor));
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
      return builder.Close();
    default:
      return absl::OkStatus();
  }
}

}  // namespace

absl::StatusOr<Document> ParseYaml(const std::string& text) {
  TreeBuilder builder;
  SAMESEED_RETURN_IF_ERROR(
      ForEachEvent(text, [&](const yaml_event_t& event) { return Add(event, builder); }));
  return std::move(builder).Finish();
}

std::string FirstKey(const std::string& text) {
  std::string key;
  bool in_mapping = false;
  const auto look = [&](const yaml_event_t& event) {
    if (event.type == YAML_SCALAR_EVENT && in_mapping) {
      key = std::string(View(event.data.scalar.value, event.data.scalar.length));
    }
    const bool before_key =
        event.type == YAML_STREAM_START_EVENT || event.type == YAML_DOCUMENT_START_EVENT ||
        (event.type == YAML_MAPPING_START_EVENT && !std::exchange(in_mapping, true));
    return before_key ? absl::OkStatus() : absl::CancelledError();
  };
  ForEachEvent(text, look).IgnoreError();
  return key;
}

}  // namespace sameseed::document
