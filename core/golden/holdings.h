// Whether the slices that some ranks hold are, between them, a model.
#ifndef SAMESEED_CORE_GOLDEN_HOLDINGS_H_
#define SAMESEED_CORE_GOLDEN_HOLDINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/backend/checksum.h"
#include "core/spec/selection.h"

namespace sameseed {

// What one rank says that it has of one stored tensor.
struct Holding {
  uint64_t rank = 0;
  std::string name;
  std::optional<Dtype> dtype;
  Shape shape;  // Of the whole tensor. Empty if it was not said.
  Slice slice;  // Axes that are left out at the end are whole.
  std::optional<uint64_t> crc64;
  std::optional<uint64_t> share;
};

struct HoldingFault {
  std::string name;
  std::optional<uint64_t> rank;  // Empty for elements that no rank holds.
  std::string problem;
};

// Each distinct slice is compared with the model's own, so a fault names its rank even where
// replicas agree with one another.
class HoldingsCheck {
 public:
  // `selection` is of whole tensors, with ties written, and must outlive the check. Holdings of
  // other names are faults if `chosen` matches them, and never if that is null.
  static absl::StatusOr<HoldingsCheck> Of(const Selection& selection, const NameFilter* chosen,
                                          std::vector<Holding> holdings);

  // The slices whose checksums Faults needs.
  const std::vector<Task>& tasks() const { return tasks_; }

  std::vector<HoldingFault> Faults(absl::Span<const Checksum> expected) const;

 private:
  struct Claim {
    Holding holding;
    size_t task;
  };

  std::vector<Task> tasks_;
  std::vector<Claim> claims_;
  std::vector<HoldingFault> faults_;  // Those that need no checksum.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_GOLDEN_HOLDINGS_H_
