// Whether the slices of a tensor make one whole. Shares alone cannot tell: a slice that is missing
// or doubled just gives another XOR.
#ifndef SAMESEED_CORE_CHECK_TILING_H_
#define SAMESEED_CORE_CHECK_TILING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/index/shape.h"

namespace sameseed {

// Someone's slice of a tensor. Holdings of the same slice are replicas.
struct Holding {
  uint64_t holder = 0;  // The number of a file or a rank.
  Slice slice;
  uint64_t share = 0;
};

struct Assembly {
  uint64_t crc64 = 0;   // Of the whole tensor.
  std::string problem;  // A gap, an overlap or replicas that differ. If so, there is no CRC.
};

// Takes time n log n in the holdings, and charges any Allowance.
absl::StatusOr<Assembly> Assemble(const Shape& shape, std::vector<Holding> holdings,
                                  absl::FunctionRef<std::string(uint64_t)> name_of_holder);

// Some elements that none of the slices has, if there are any. The slices are sorted, and may
// overlap. Charges any Allowance.
absl::StatusOr<std::optional<Slice>> FindGap(const Shape& shape, absl::Span<const Slice> slices);

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_TILING_H_
