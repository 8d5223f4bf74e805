// Bytes that have a lock's checksum prove nothing about the spec beside it, which someone may have
// edited. Regenerating a few of them tells, for next to nothing.
#ifndef SAMESEED_CORE_LIBRARY_SAMPLES_H_
#define SAMESEED_CORE_LIBRARY_SAMPLES_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/engine/engine.h"

namespace sameseed {

// Which stored elements to read.
struct Samples {
  std::vector<Range> values;  // Within the task's slice.
  std::vector<uint64_t>
      scales;  // For each of those, its scale's index in the whole tensor of scales.
};

// For a task of values. A small one is taken whole. `scales` is empty unless it is scaled.
Samples SamplesOf(const Task& task);

// Whether the task's spec gives what was read: the bytes of its samples side by side, and those of
// their scales and then of any global scale. No scaling group is regenerated. Thread-safe.
absl::StatusOr<bool> SamplesAgree(const Task& task, const Samples& samples,
                                  absl::Span<const uint8_t> bytes, absl::Span<const uint8_t> scales,
                                  Engine& engine);

// What to say of a tensor whose samples do not agree.
inline constexpr absl::string_view kEditedSpec =
    "it has the lock's checksum, but the lock's spec makes other values, so the lock was edited";

}  // namespace sameseed

#endif  // SAMESEED_CORE_LIBRARY_SAMPLES_H_
