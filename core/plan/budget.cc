#include "core/plan/budget.h"

#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

constexpr uint64_t kMostInAll = 1 << 21;
constexpr size_t kMostInTensor = 1 << 16;

// Passing over this many patches takes about as long as making one.
constexpr size_t kLooksInAPiece = 64;

}  // namespace

absl::Status Budget::Spend(uint64_t pieces) {
  spent_ = SaturatingAdd(spent_, pieces);
  if (spent_ <= kMostInAll) return Allowance::Charge(2 * sizeof(Patch) * pieces);
  return BadInput("with the tensors before it, it is over the limit of 2^21 strided pieces");
}

absl::Status CheckPatchCount(size_t count) {
  if (count <= kMostInTensor) return absl::OkStatus();
  return BadInput("it cuts the tensor into more than the limit of 65,536 strided pieces");
}

absl::StatusOr<Division> Divide(absl::Span<const Patch> patches, const IndexMap& second,
                                Budget& budget) {
  SAMESEED_RETURN_IF_ERROR(budget.Spend(patches.size() / kLooksInAPiece));
  const Range taken = second.SourceHull();
  Division division;
  for (const Patch& patch : patches) {
    Composition cut = {.keep_rest = true, .limit = kMostInTensor};
    if (const Range hull = patch.map.TargetHull();
        hull.begin < taken.end && taken.begin < hull.end) {
      Compose(patch.map, second, cut);
      SAMESEED_RETURN_IF_ERROR(CheckPatchCount(cut.through.size() + cut.rest.size()));
      SAMESEED_RETURN_IF_ERROR(budget.Spend(cut.through.size() + cut.rest.size()));
    }
    if (cut.through.empty()) {
      division.rest.push_back(patch);
      continue;
    }
    for (IndexMap& map : cut.through) division.through.push_back({std::move(map), patch.source});
    for (IndexMap& map : cut.rest) division.rest.push_back({std::move(map), patch.source});
  }
  SAMESEED_RETURN_IF_ERROR(CheckPatchCount(division.through.size()));
  return division;
}

}  // namespace sameseed
