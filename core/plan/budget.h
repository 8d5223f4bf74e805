// Cutting lists of patches, within limits. A few lines of text can ask for any number of cuts.
#ifndef SAMESEED_CORE_PLAN_BUDGET_H_
#define SAMESEED_CORE_PLAN_BUDGET_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/plan/values.h"

namespace sameseed {

// What one model, layout or request may take to plan, counted in strided pieces. Not thread-safe.
class Budget {
 public:
  absl::Status Spend(uint64_t pieces);
  uint64_t spent() const { return spent_; }

 private:
  uint64_t spent_ = 0;
};

// Refuses more patches than one tensor may have, since every chunk of it may have to look at each.
absl::Status CheckPatchCount(size_t count);

struct Division {
  std::vector<Patch> through;  // From the patches' sources to the map's targets.
  std::vector<Patch> rest;     // What the map does not take of the patches.
};

// Composes each patch with `second`.
absl::StatusOr<Division> Divide(absl::Span<const Patch> patches, const IndexMap& second,
                                Budget& budget);

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_BUDGET_H_
