// Choosing tensors by name.
#ifndef SAMESEED_CORE_SYNTAX_NAME_FILTER_H_
#define SAMESEED_CORE_SYNTAX_NAME_FILTER_H_

#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/syntax/name_pattern.h"

namespace sameseed {

// Shell-style globs, which may hold {ranges}. No globs match every name. Matching a name takes no
// longer for longer ranges, nor for more globs that start differently. Thread-safe.
class NameFilter {
 public:
  NameFilter() = default;
  static absl::StatusOr<NameFilter> Parse(const std::vector<std::string>& globs);

  bool empty() const { return globs_.empty(); }
  bool Matches(absl::string_view name) const;

  // Refuses a glob that matches none of `names`, since it is probably misspelt.
  absl::Status CheckEachMatches(const std::vector<absl::string_view>& names) const;

 private:
  struct Glob {
    std::string typed;
    NamePattern pattern;
  };

  // Calls found(index) for the globs that match, until that returns true. Returns whether it did.
  bool Find(absl::string_view name, absl::FunctionRef<bool(size_t)> found) const;

  std::vector<Glob> globs_;
  // The indices of the globs, by the plain text that they start with.
  absl::flat_hash_map<std::string, std::vector<size_t>> by_prefix_;
  std::set<size_t> prefix_sizes_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SYNTAX_NAME_FILTER_H_
