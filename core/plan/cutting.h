// Cutting lists of patches, within a budget.
#ifndef SAMESEED_CORE_PLAN_CUTTING_H_
#define SAMESEED_CORE_PLAN_CUTTING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/index/map_tree.h"
#include "core/plan/budget.h"
#include "core/plan/values.h"

namespace sameseed {

// What passes through `second`: patches from the same sources to that map's targets. The second
// form looks only at the patches that are near the map.
absl::StatusOr<std::vector<Patch>> Through(absl::Span<const Patch> patches, const IndexMap& second,
                                           Budget& budget);
absl::StatusOr<std::vector<Patch>> Through(const Values& values, const IndexMap& second,
                                           Budget& budget);

// Disjoint patches that are cut again and again, each time at the cost of those that the cut meets.
class PatchSet {
 public:
  explicit PatchSet(std::vector<Patch> patches);

  void Add(Patch patch);

  // Removes the elements that are sources of `second`, and returns them as Through would.
  absl::StatusOr<std::vector<Patch>> Take(const IndexMap& second, Budget& budget);

  size_t size() const { return size_; }
  std::vector<Patch> Release() &&;

 private:
  // A tree cannot grow, so there are a few, each at least twice the size of the next.
  struct Level {
    std::vector<Patch> patches;  // Those that have been taken are marked, and dropped on a merge.
    MapTree tree;
  };

  void IndexTheFresh();

  std::vector<Level> levels_;
  std::vector<Patch> fresh_;
  size_t size_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_CUTTING_H_
