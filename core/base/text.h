// Showing text and numbers. Users' text passes through Quote or Printable on its way to any
// terminal, log or YAML file, so that it can never act as anything but text.
#ifndef SAMESEED_CORE_BASE_TEXT_H_
#define SAMESEED_CORE_BASE_TEXT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace sameseed {

inline constexpr uint32_t kMalformed = 0xFFFFFFFF;

// Takes one code point, or one malformed byte, off the front of `text`, which is not empty.
uint32_t TakeCodePoint(absl::string_view& text);

bool IsUtf8(absl::string_view text);
void AppendUtf8(uint32_t code_point, std::string& text);

// A double-quoted string that is valid as both JSON and YAML. Control characters and those that
// reorder or break lines are escaped; bytes that are not UTF-8 become U+FFFD.
std::string Quote(absl::string_view text);

// Quote of the first hundred bytes or so, for error messages.
std::string Excerpt(absl::string_view text);

// The text itself if nothing in it needs escaping, else Quote of it.
std::string Printable(absl::string_view text);

// `; did you mean "x"?` if a candidate is close to `typed`, else empty.
std::string DidYouMean(absl::string_view typed, const std::vector<absl::string_view>& candidates);

// `unknown WHAT "typed"`, then a suggestion or else the list of candidates.
std::string UnknownName(absl::string_view what, absl::string_view typed,
                        const std::vector<absl::string_view>& candidates);

// The shortest text that reads back as exactly `value`.
std::string FormatReal(double value);
std::string FormatCrc(uint64_t crc);
std::string FormatBytes(double bytes);

// The first few names, and how many more there are.
std::string SomeOf(const std::vector<std::string>& names);

// "1 tensor", "2 tensors".
std::string Count(uint64_t count, absl::string_view noun);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_TEXT_H_
