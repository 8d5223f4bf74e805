#include "core/base/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace sameseed {
namespace {

bool NeedsEscape(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0xA0) || (code >= 0x200B && code <= 0x200F) ||
         (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069) ||
         code == 0xFEFF || code == 0xFFFE || code == 0xFFFF;
}

// Counts swapping two neighbours as one edit.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

uint32_t TakeCodePoint(absl::string_view& text) {
  const auto lead = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const size_t tail = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < tail) return kMalformed;
  uint32_t code = lead & (0x3FU >> tail);
  for (size_t i = 0; i < tail; ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if ((byte & 0xC0) != 0x80) return kMalformed;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<uint32_t, 4> kLeast = {0, 0x80, 0x800, 0x10000};
  if (code < kLeast[tail] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
    return kMalformed;
  }
  text.remove_prefix(tail);
  return code;
}

bool IsUtf8(absl::string_view text) {
  while (!text.empty()) {
    if (TakeCodePoint(text) == kMalformed) return false;
  }
  return true;
}

void AppendUtf8(uint32_t code_point, std::string& text) {
  const int tail = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  const uint32_t lead = tail == 0 ? 0 : 0xFF80U >> tail;
  text += static_cast<char>(lead | code_point >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i)
    text += static_cast<char>(0x80 | (code_point >> (6 * i) & 63));
}

std::string Quote(absl::string_view text) {
  const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::all_of(text.begin(), text.end(), plain)) return absl::StrCat("\"", text, "\"");
  std::string quoted = "\"";
  while (!text.empty()) {
    const uint32_t code = TakeCodePoint(text);
    if (code == '"' || code == '\\') quoted += '\\';
    if (code == kMalformed) {
      quoted += "\\ufffd";
    } else if (code == '\n') {
      quoted += "\\n";
    } else if (NeedsEscape(code)) {
      absl::StrAppendFormat(&quoted, "\\u%04x", code);
    } else {
      AppendUtf8(code, quoted);
    }
  }
  quoted += '"';
  return quoted;
}

std::string Excerpt(absl::string_view text) {
  constexpr size_t kMost = 100;
  absl::string_view rest = text;
  while (!rest.empty() && text.size() - rest.size() < kMost) TakeCodePoint(rest);
  text.remove_suffix(rest.size());
  return rest.empty() ? Quote(text) : Quote(text) + "...";
}

std::string Printable(absl::string_view text) {
  for (absl::string_view rest = text; !rest.empty();) {
    const uint32_t code = TakeCodePoint(rest);
    if (code == kMalformed || NeedsEscape(code)) return Quote(text);
  }
  return text.empty() ? Quote(text) : std::string(text);
}

std::string DidYouMean(absl::string_view typed, const std::vector<absl::string_view>& candidates) {
  if (typed.size() > 200) return "";
  const std::string wanted = absl::AsciiStrToLower(typed);
  size_t least = std::clamp<size_t>(typed.size() / 3, 1, 4) + 1;
  const absl::string_view* best = nullptr;
  for (const absl::string_view& candidate : candidates) {
    if (candidate.size() >= wanted.size() + least || wanted.size() >= candidate.size() + least) {
      continue;
    }
    const size_t distance = EditDistance(wanted, absl::AsciiStrToLower(candidate));
    if (distance < least && distance < std::max(wanted.size(), candidate.size())) {
      least = distance;
      best = &candidate;
    }
  }
  for (const absl::string_view& candidate : candidates) {
    const bool prefix = absl::StartsWith(wanted, candidate) || absl::StartsWith(candidate, wanted);
    if (best == nullptr && prefix && std::min(wanted.size(), candidate.size()) >= 3) {
      best = &candidate;
    }
  }
  return best == nullptr ? "" : absl::StrCat("; did you mean ", Quote(*best), "?");
}

std::string UnknownName(absl::string_view what, absl::string_view typed,
                        const std::vector<absl::string_view>& candidates) {
  std::string advice = DidYouMean(typed, candidates);
  if (advice.empty()) {
    advice = candidates.empty() ? "; there are none"
                                : "; expected one of " + absl::StrJoin(candidates, ", ");
  }
  return absl::StrCat("unknown ", what, " ", Excerpt(typed), advice);
}

std::string FormatReal(double value) {
  if (value == 0) return std::signbit(value) ? "-0.0" : "0";
  std::array<char, 40> text = {};
  // Past 2^53, plain digits would read back as an integer that need not equal the value.
  const auto result = std::abs(value) < 0x1p53 ? std::to_chars(text.begin(), text.end(), value)
                                               : std::to_chars(text.begin(), text.end(), value,
                                                               std::chars_format::scientific);
  return {text.begin(), result.ptr};
}

std::string FormatCrc(uint64_t crc) { return absl::StrCat(absl::Hex(crc, absl::kZeroPad16)); }

std::string FormatBytes(double bytes) {
  if (bytes < 1000) return absl::StrFormat("%.0f B", bytes);
  for (const char* unit : {"kB", "MB", "GB", "TB", "PB"}) {
    bytes /= 1000;
    if (bytes < 999.95) return absl::StrFormat("%.1f %s", bytes, unit);
  }
  return absl::StrFormat("%.1f EB", bytes / 1000);
}

std::string SomeOf(const std::vector<std::string>& names) {
  constexpr size_t kMost = 8;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMost); ++i)
    absl::StrAppend(&text, i == 0 ? "" : ", ", Printable(names[i]));
  return names.size() <= kMost ? text : absl::StrCat(text, " and ", names.size() - kMost, " more");
}

std::string Count(uint64_t count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace sameseed
