#include "core/spec/json_as_yaml.h"

#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

// YAML looks only so far ahead for a key's colon, unless a ? announces the key.
constexpr size_t kLongestPlainKey = 1000;

// The low ten bits of a \u escape, if `text` starts with one whose other bits are `top_bits`.
std::optional<uint32_t> Surrogate(absl::string_view text, uint32_t top_bits) {
  uint32_t unit = 0;
  if (text.size() >= 6 && absl::StartsWith(text, "\\u") &&
      absl::SimpleHexAtoi(text.substr(2, 4), &unit) && unit >> 10 == top_bits) {
    return unit & 0x3FF;
  }
  return std::nullopt;
}

// What YAML takes for a control character or a line break, and JSON leaves as it is.
bool NeedsEscape(uint32_t code) {
  return (code >= 0x7F && code <= 0x9F) || code == 0x2028 || code == 0x2029 || code == 0xFFFE ||
         code == 0xFFFF;
}

// Moves one character or escape of a string to `out`, and returns its length in `text`.
size_t Respell(absl::string_view text, std::string& out) {
  const std::optional<uint32_t> high = Surrogate(text, 0x36);
  if (const std::optional<uint32_t> low = high ? Surrogate(text.substr(6), 0x37) : std::nullopt) {
    absl::StrAppendFormat(&out, "\\U%08x", 0x10000 + (*high << 10) + *low);
    return 12;
  }
  absl::string_view rest = text;
  const uint32_t code = TakeCodePoint(rest);
  const absl::string_view taken = text.substr(0, code == '\\' ? 2 : text.size() - rest.size());
  if (NeedsEscape(code)) {
    absl::StrAppendFormat(&out, "\\u%04x", code);
  } else {
    out.append(taken.data(), taken.size());
  }
  return taken.size();
}

}  // namespace

std::string JsonAsYaml(absl::string_view json) {
  std::string out;
  size_t opening = std::string::npos;  // In `out`, of the string that is being read.
  while (!json.empty()) {
    if (opening != std::string::npos && json[0] != '"' && json[0] != '\n') {
      json.remove_prefix(Respell(json, out));
      continue;
    }
    const char next = json[0];
    json.remove_prefix(1);
    if (opening != std::string::npos && out.size() - opening > kLongestPlainKey && next == '"' &&
        absl::StartsWith(absl::StripLeadingAsciiWhitespace(json), ":") &&
        !absl::EndsWith(absl::string_view(out).substr(0, opening), "? ")) {
      out.insert(opening, "? ");
    }
    opening = next == '"' && opening == std::string::npos ? out.size() : std::string::npos;
    out += next;
  }
  return out;
}

}  // namespace sameseed
