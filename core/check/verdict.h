// The outcome of a comparison, and how it reads.
#ifndef SAMESEED_CORE_CHECK_VERDICT_H_
#define SAMESEED_CORE_CHECK_VERDICT_H_

#include <optional>
#include <string>
#include <vector>

#include "core/check/compare.h"

namespace sameseed {

// "changed", "missing" or "extra".
absl::string_view Name(Difference::Kind kind);

struct Verdict {
  bool ok() const { return comparison.differences.empty() && problems.empty(); }

  // Whole lines: any that were not checked, then each difference, and a summary.
  std::string ToString() const;

  std::string expected;  // What to call each side.
  std::string actual;
  Comparison comparison;
  std::vector<std::string> problems;   // Those that are not about one tensor.
  std::vector<std::string> unchecked;  // Computed buffers, whose values were not compared.
  std::optional<std::string> digest;   // Of the expected side, if that is a model.
  bool is_audit = false;  // Whether tensors had only to fit their initializers, not to be equal.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_VERDICT_H_
