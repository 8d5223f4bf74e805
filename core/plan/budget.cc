#include "core/plan/budget.h"

#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {

absl::Status Budget::Keep(uint64_t pieces) {
  constexpr uint64_t kBytesOfAPiece = 256;  // A patch, its place in a tree, and often a source.
  kept_ = SaturatingAdd(kept_, pieces);
  if (kept_ <= 1 << 21) return Allowance::Charge(kBytesOfAPiece * pieces);
  return BadInput("with the tensors before it, it is over the limit of 2^21 strided pieces");
}

absl::Status Budget::Spend(uint64_t cuts) {
  constexpr uint64_t kBytesOfACut = 160;
  cuts_ = SaturatingAdd(cuts_, cuts);
  if (cuts_ <= 1 << 23) return Allowance::Charge(kBytesOfACut * cuts);
  return BadInput("with the tensors before it, working it out is over the limit of 2^23 cuts");
}

absl::Status CheckPatchCount(size_t count) {
  if (count <= kMostPatchesInTensor) return absl::OkStatus();
  return BadInput("it cuts the tensor into more than the limit of 65,536 strided pieces");
}

}  // namespace sameseed
