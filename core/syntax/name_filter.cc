#include "core/syntax/name_filter.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

bool GlobMatches(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

// The numbers of a range whose digits stand somewhere in a name.
std::vector<uint64_t> NumbersIn(absl::string_view name, Range range) {
  std::vector<uint64_t> numbers;
  for (size_t first = 0; first < name.size(); ++first) {
    unsigned __int128 number = 0;
    for (size_t i = first; i < name.size() && absl::ascii_isdigit(name[i]); ++i) {
      number = 10 * number + (name[i] - '0');
      if (number >= range.end) break;
      if (number >= range.begin) numbers.push_back(static_cast<uint64_t>(number));
      if (number == 0) break;
    }
  }
  std::sort(numbers.begin(), numbers.end());
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  return numbers;
}

// Whether the next character of a glob could belong to a [class].
bool EndsInClass(absl::string_view glob) {
  const size_t open = glob.rfind('[');
  return open != absl::string_view::npos && glob.find(']', open + 3) == absl::string_view::npos;
}

// Whether the name is, or matches, an expansion of the pattern. `start` is one of those as far as
// range number `next`.
bool Matches(const NamePattern& pattern, size_t next, const std::string& start,
             const std::string& name, bool wild) {
  // A server discards whatever was planned beyond its allowance, so any answer will do.
  if (!Allowance::Charge(16 + start.size() * name.size() / 256).ok()) return true;
  if (next == pattern.ranges().size()) return start == name || (wild && GlobMatches(start, name));
  const auto matches_with = [&](uint64_t number) {
    return Matches(pattern, next + 1, absl::StrCat(start, number, pattern.texts()[next + 1]), name,
                   wild);
  };
  const Range range = pattern.ranges()[next];
  if (EndsInClass(start)) {  // Where the name need not hold the number.
    for (uint64_t number = range.begin; number < range.end; ++number) {
      if (matches_with(number)) return true;
    }
    return false;
  }
  const bool could = absl::StartsWith(name, start) || (wild && GlobMatches(start + "*", name));
  return could && std::ranges::any_of(NumbersIn(name, range), matches_with);
}

}  // namespace

absl::StatusOr<NameFilter> NameFilter::Parse(const std::vector<std::string>& globs) {
  NameFilter filter;
  for (const std::string& typed : globs) {
    SAMESEED_ASSIGN_OR_RETURN(NamePattern pattern, NamePattern::Parse(typed));
    if (pattern.size() > kMaxTensors) {
      return BadInput(Excerpt(typed), " is over the limit of 1,000,000 tensors");
    }
    const std::string prefix = typed.substr(0, typed.find_first_of("*?[{"));
    filter.by_prefix_[prefix].push_back(filter.globs_.size());
    filter.prefix_sizes_.insert(prefix.size());
    filter.globs_.push_back({typed, std::move(pattern)});
  }
  return filter;
}

bool NameFilter::Find(absl::string_view name, absl::FunctionRef<bool(size_t)> found) const {
  const std::string text(name);
  for (const size_t size : prefix_sizes_) {
    if (size > name.size()) break;
    const auto candidates = by_prefix_.find(name.substr(0, size));
    if (candidates == by_prefix_.end()) continue;
    for (const size_t index : candidates->second) {
      const auto& [typed, pattern] = globs_[index];
      const bool wild = typed.find_first_of("*?[") != std::string::npos;
      const bool matches =
          typed == name || sameseed::Matches(pattern, 0, pattern.texts()[0], text, wild);
      if (matches && found(index)) return true;
    }
  }
  return false;
}

bool NameFilter::Matches(absl::string_view name) const {
  return globs_.empty() || Find(name, [](size_t /*index*/) { return true; });
}

absl::Status NameFilter::CheckEachMatches(const std::vector<absl::string_view>& names) const {
  std::set<size_t> unmatched;
  for (size_t index = 0; index < globs_.size(); ++index) unmatched.insert(index);
  for (size_t i = 0; i < names.size() && !unmatched.empty(); ++i) {
    Find(names[i], [&](size_t index) { return unmatched.erase(index) > 0 && unmatched.empty(); });
  }
  if (unmatched.empty()) return absl::OkStatus();
  const std::string& typed = globs_[*unmatched.begin()].typed;
  return BadInput("--only: no tensor matches ", Excerpt(typed), DidYouMean(typed, names));
}

}  // namespace sameseed
