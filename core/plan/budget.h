// The limits on planning. A few lines of text can ask for any number of cuts.
#ifndef SAMESEED_CORE_PLAN_BUDGET_H_
#define SAMESEED_CORE_PLAN_BUDGET_H_

#include <cstdint>

#include "absl/status/status.h"

namespace sameseed {

// What one model, layout or request may take to plan. It charges any Allowance. Not thread-safe.
class Budget {
 public:
  // Counts the strided pieces that tensors end up with.
  absl::Status Keep(uint64_t pieces);

  // Counts the cuts that are made on the way, and other steps that take about as long.
  absl::Status Spend(uint64_t cuts);

  // Both counts as one number, in which either limit is worth 2^21.
  uint64_t spent() const { return kept_ + cuts_ / 4; }

 private:
  uint64_t kept_ = 0;
  uint64_t cuts_ = 0;
};

inline constexpr size_t kMostPatchesInTensor = 1 << 16;

absl::Status CheckPatchCount(size_t count);

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_BUDGET_H_
