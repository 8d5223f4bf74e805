#include "core/syntax/name_pattern.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/base/numbers.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

// Whether text that is no range starts like an attempt at one: {0..n}, {0..2, {0-2} or {0:2}.
bool IsMistypedRange(absl::string_view text) {
  const auto skip_number = [&] {
    const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    text.remove_prefix(digits);
    return digits > 0;
  };
  if (!absl::ConsumePrefix(&text, "{") || !skip_number()) return false;
  if (absl::StartsWith(text, "..") || absl::StartsWith(text, "\u2026")) return true;
  return (absl::ConsumePrefix(&text, "-") || absl::ConsumePrefix(&text, ":")) && skip_number() &&
         absl::StartsWith(text, "}");
}

}  // namespace

absl::Status CheckName(absl::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return BadInput("the name is over the limit of ", kMaxNameBytes, " bytes");
  }
  return IsUtf8(name) ? absl::OkStatus() : BadInput("the name is not UTF-8");
}

absl::StatusOr<NamePattern> NamePattern::Parse(absl::string_view text) {
  SAMESEED_RETURN_IF_ERROR(CheckName(text));
  NamePattern pattern;
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t close =
        text[i] == '{' ? text.find_first_not_of("0123456789.- ", i + 1) : absl::string_view::npos;
    std::vector<absl::string_view> ends;
    if (close != absl::string_view::npos && text[close] == '}') {
      ends = absl::StrSplit(text.substr(i + 1, close - i - 1), "..");
    }
    if (ends.size() < 2) {
      if (IsMistypedRange(text.substr(i))) {
        return BadInput("the range in ", Excerpt(text), " is not of the form {FIRST..LAST}");
      }
      pattern.texts_.back() += text[i];
      continue;
    }
    const std::string place = absl::StrCat("the range ", text.substr(i, close + 1 - i));
    if (ends.size() > 2 || ends[1].find('.') != absl::string_view::npos) {
      return BadInput(place, " is not of the form {FIRST..LAST}");
    }
    SAMESEED_ASSIGN_OR_RETURN(const uint64_t first, At(place, ParseUint64(ends[0])));
    SAMESEED_ASSIGN_OR_RETURN(const uint64_t last, At(place, ParseUint64(ends[1])));
    if (last < first) return BadInput(place, " ends before it begins");
    if (last == UINT64_MAX) return BadInput(place, " is over the limit of 1,000,000 tensors");
    pattern.ranges_.push_back({first, last + 1});
    pattern.texts_.emplace_back();
    i = close;
  }
  return pattern;
}

NamePattern NamePattern::Exactly(absl::string_view name) {
  NamePattern pattern;
  pattern.texts_[0] = std::string(name);
  return pattern;
}

uint64_t NamePattern::size() const {
  uint64_t names = 1;
  for (const Range& range : ranges_) names = SaturatingMultiply(names, range.size());
  return names;
}

Shape NamePattern::NumbersOf(uint64_t index) const {
  Shape sizes;
  for (const Range& range : ranges_) sizes.push_back(range.size());
  Shape numbers = Coordinates(sizes, index);
  for (size_t i = 0; i < ranges_.size(); ++i) numbers[i] += ranges_[i].begin;
  return numbers;
}

std::string NamePattern::operator[](uint64_t index) const {
  const Shape numbers = NumbersOf(index);
  std::string name = texts_[0];
  for (size_t i = 0; i < numbers.size(); ++i) absl::StrAppend(&name, numbers[i], texts_[i + 1]);
  return name;
}

absl::Status NameCounter::Add(const NamePattern& names, absl::string_view as_written) {
  count_ = SaturatingAdd(count_, names.size());
  if (count_ > kMaxTensors) return BadInput("the model is over the limit of 1,000,000 tensors");
  bytes_ += names.size() * as_written.size();
  if (bytes_ > 256 << 20) return BadInput("the names are over the limit of 256 MiB in all");
  constexpr uint64_t kBytesOfAPlan = 1024;
  return Allowance::Charge(names.size() * (kBytesOfAPlan + 2 * as_written.size()));
}

}  // namespace sameseed
