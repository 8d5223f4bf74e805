// Whether the slices of a tensor make one whole. Shares alone cannot tell: a slice that is missing
// or doubled just gives another XOR.
#ifndef SAMESEED_CORE_GOLDEN_TILING_H_
#define SAMESEED_CORE_GOLDEN_TILING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/backend/checksum.h"
#include "core/io/weight_reader.h"

namespace sameseed {

// Someone's slice of a tensor. Parts with the same elements are replicas.
struct HeldSlice {
  std::string holder;  // A file, or a rank.
  Slice slice;
  uint64_t share = 0;
};

struct Assembly {
  uint64_t crc64 = 0;   // Of the whole tensor.
  std::string problem;  // A gap, an overlap or replicas that differ. If so, there is no CRC.
};

Assembly Assemble(const Shape& shape, std::vector<HeldSlice> slices);

// The same for a tensor in files, given the checksum of each of its slices.
absl::StatusOr<Assembly> Assemble(const StoredTensor& tensor, absl::Span<const Checksum> checksums);

}  // namespace sameseed

#endif  // SAMESEED_CORE_GOLDEN_TILING_H_
