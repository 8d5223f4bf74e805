// Reading patches that cannot be read in the order that they are stored, because they are
// transposed or interleaved with others.
#ifndef SAMESEED_CORE_BACKEND_CPU_GATHER_H_
#define SAMESEED_CORE_BACKEND_CPU_GATHER_H_

#include <cstdint>

#include "absl/status/status.h"
#include "core/backend/cpu/tile_reader.h"

namespace sameseed {

// Whether a patch's elements are consecutive, and a TileReader is at its fastest in their order.
bool ReadsInOrder(const Patch& patch);

// Writes the values of a map's sources to its targets in `out`, whose first element is the target
// `first`, in the PlainDtype. They are read in the source's order, a brick at a time.
absl::Status Gather(const CpuKernels& kernels, const Reading& reading, IndexMap map, uint64_t first,
                    uint8_t* out);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_CPU_GATHER_H_
