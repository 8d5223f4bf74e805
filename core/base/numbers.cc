#include "core/base/numbers.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

// Empty unless `digits` is all digits, of a value under 2^100.
std::optional<__int128> ReadDigits(absl::string_view digits, int base) {
  __int128 value = 0;
  for (const char c : digits) {
    const bool valid = base == 16 ? absl::ascii_isxdigit(c) : absl::ascii_isdigit(c);
    if (!valid || (value >> 96) != 0) return std::nullopt;
    value = value * base + (c <= '9' ? c - '0' : absl::ascii_tolower(c) - 'a' + 10);
  }
  return digits.empty() ? std::nullopt : std::optional(value);
}

std::string WithoutDigitSeparators(absl::string_view text) {
  std::string digits;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool separator = text[i] == '_' && i > 0 && i + 1 < text.size() &&
                           absl::ascii_isxdigit(text[i - 1]) && absl::ascii_isxdigit(text[i + 1]);
    if (!separator) digits += text[i];
  }
  return digits;
}

}  // namespace

std::optional<__int128> Number::Whole() const {
  if (integer) return integer;
  if (std::abs(real) < 0x1p53 && real == std::trunc(real)) return static_cast<int64_t>(real);
  return std::nullopt;
}

absl::StatusOr<Number> ParseNumber(absl::string_view text) {
  const std::string digits = WithoutDigitSeparators(text);
  if (absl::StartsWithIgnoreCase(digits, "0x")) {
    if (const auto value = ReadDigits(digits.substr(2), 16)) return Number::Integer(*value);
  } else if (digits.size() > 1 && digits[0] == '0' && absl::ascii_isdigit(digits[1])) {
    return BadInput(Excerpt(text), " has a leading zero, which could mean octal; remove it");
  } else if (const auto value = ReadDigits(digits, 10)) {
    return Number::Integer(*value);
  } else if (!digits.empty() && (absl::ascii_isdigit(digits[0]) || digits[0] == '.')) {
    double real = 0;
    const char* end = digits.data() + digits.size();
    const absl::from_chars_result result =
        InDefaultFloatEnvironment([&] { return absl::from_chars(digits.data(), end, real); });
    if (result.ptr == end && result.ec == std::errc()) return Number::Real(real);
    if (result.ptr == end) return BadInput(Excerpt(text), " is beyond the range of f64");
  }
  return BadInput(Excerpt(text), " is not a number");
}

absl::StatusOr<uint64_t> ParseUint64(absl::string_view text) {
  absl::string_view digits = absl::StripAsciiWhitespace(text);
  const bool negative = absl::ConsumePrefix(&digits, "-");
  if (!negative) absl::ConsumePrefix(&digits, "+");
  SAMESEED_ASSIGN_OR_RETURN(const Number number, ParseNumber(digits));
  const std::optional<__int128> whole = number.Whole();
  if (!whole && !negative && number.real >= 0x1p53 && number.real <= 0x1p64) {
    return BadInput(Excerpt(text), " may have been rounded on its way here; write every digit");
  }
  if (negative || !whole || *whole > UINT64_MAX) {
    return BadInput(Excerpt(text), " is not a whole number from 0 to 2^64 - 1");
  }
  return static_cast<uint64_t>(*whole);
}

absl::StatusOr<uint64_t> ParseByteSize(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view rest = lower;
  absl::ConsumeSuffix(&rest, "b");
  const double base = absl::ConsumeSuffix(&rest, "i") ? 1024 : 1000;
  const size_t prefix = rest.empty() ? std::string::npos : std::string("kmgtp").find(rest.back());
  double unit = 1;
  if (prefix != std::string::npos) {
    rest.remove_suffix(1);
    for (size_t i = 0; i <= prefix; ++i) unit *= base;
  }
  const absl::StatusOr<Number> number = ParseNumber(absl::StripAsciiWhitespace(rest));
  if (!number.ok() || number->real * unit < 1 || number->real * unit >= 0x1p63) {
    return BadInput(Excerpt(text), " is not a size; write it like 5GB or 512MiB");
  }
  return static_cast<uint64_t>(std::round(number->real * unit));
}

}  // namespace sameseed
