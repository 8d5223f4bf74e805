#include "core/document/json.h"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/text.h"
#include "core/document/tree_builder.h"

namespace sameseed::document {
namespace {

// Counts the lines that the parser has finished, which its events do not say.
struct LineCounter {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char& operator*() const { return *at; }
  bool operator==(const LineCounter& other) const { return at == other.at; }
  LineCounter& operator++() {
    builder->set_line(
        line);  // Before counting: a number is only reported after the next character.
    if (*at++ == '\n') ++line;
    return *this;
  }

  const char* at;
  TreeBuilder* builder = nullptr;
  int line = 1;
};

class Events final : public nlohmann::json_sax<nlohmann::json> {
 public:
  bool null() override { return Keep(builder.Scalar("null", true)); }
  bool boolean(bool value) override { return Text(value ? "true" : "false"); }
  bool number_integer(int64_t value) override {
    return Text(value == 0 ? "-0" : absl::StrCat(value));
  }
  bool number_unsigned(uint64_t value) override { return Text(absl::StrCat(value)); }
  bool number_float(double /*value*/, const std::string& text) override {
    // The library has put the locale's decimal point in its text.
    return Text(absl::StrReplaceAll(text, {{",", "."}}));
  }
  bool string(std::string& text) override { return Text(text); }
  bool key(std::string& text) override { return Text(text); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Keep(builder.Open(Node::kMap)); }
  bool start_array(size_t /*size*/) override { return Keep(builder.Open(Node::kList)); }
  bool end_object() override { return Keep(builder.Close()); }
  bool end_array() override { return Keep(builder.Close()); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

  TreeBuilder builder;
  absl::Status status;

 private:
  bool Text(std::string text) { return Keep(builder.Scalar(std::move(text), false)); }
  bool Keep(const absl::Status& result) {
    status.Update(result);
    return status.ok();
  }
};

// The length of the double-quoted string that `text` starts with, or of the rest of its line.
size_t QuotedLength(absl::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"' && text[end] != '\n')
    end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

// What YAML reads as JSON does is left alone, since it may lie inside another kind of scalar.
std::string Requoted(absl::string_view quoted) {
  const bool differs = absl::StrContains(absl::AsciiStrToLower(quoted), "\\ud") ||
                       std::ranges::any_of(quoted, [](uint8_t byte) { return byte >= 0x7F; });
  if (!differs || quoted.back() != '"') return std::string(quoted);
  const auto value =
      nlohmann::json::parse(quoted.begin(), quoted.end(), nullptr, /*allow_exceptions=*/false);
  return value.is_string() ? Quote(value.get<std::string>()) : std::string(quoted);
}

}  // namespace

std::optional<absl::StatusOr<Document>> ParseJson(const std::string& text) {
  Events events;
  // The library takes a zero byte for the end of its input.
  if (absl::StrContains(text, '\0')) return std::nullopt;
  if (nlohmann::json::sax_parse(LineCounter{text.data(), &events.builder},
                                LineCounter{text.data() + text.size()}, &events)) {
    return std::move(events.builder).Finish();
  }
  if (events.status.ok()) return std::nullopt;
  return events.status;
}

std::string WithStringsRequoted(absl::string_view text) {
  std::string out;
  for (size_t start = 0; (start = text.find('"')) != absl::string_view::npos;) {
    absl::StrAppend(&out, text.substr(0, start));
    const absl::string_view quoted = text.substr(start, QuotedLength(text.substr(start)));
    text.remove_prefix(start + quoted.size());
    const std::string again = Requoted(quoted);
    const bool long_key = again.size() > kLongestPlainKey && !absl::EndsWith(out, "? ") &&
                          absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), ":");
    absl::StrAppend(&out, long_key ? "? " : "", again);
  }
  return absl::StrCat(out, text);
}

}  // namespace sameseed::document
