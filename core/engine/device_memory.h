// Writing and hashing a caller's GPU memory, on the caller's stream.
#ifndef SAMESEED_CORE_ENGINE_DEVICE_MEMORY_H_
#define SAMESEED_CORE_ENGINE_DEVICE_MEMORY_H_

#include <vector>

#include "core/backend/gpu/queue.h"
#include "core/engine/dispatcher.h"
#include "core/engine/parallel.h"

namespace sameseed {

// Refuses what would ruin the caller's context or graph: memory that is not on that GPU, and a
// stream that is being captured.
absl::Status CheckCallersMemory(absl::Span<const Task> tasks, absl::Span<void* const> addresses,
                                gpu::Runtime& runtime, gpu::Id id, gpu::Stream stream);

// Writes each task's bytes at its address, in a few launches however many tasks there are. It
// waits for the stream only if there are steps, to learn whether one failed. What the GPU has no
// kernel for is made by `cpu`, a dispatcher without GPUs, and copied.
absl::Status FillDeviceMemory(absl::Span<const Task> tasks, absl::Span<void* const> addresses,
                              gpu::Queue& queue, Dispatcher& cpu, ThreadTeam& team);

// The checksums of the bytes that are at those addresses, once the stream has reached this call.
absl::StatusOr<std::vector<Checksum>> HashDeviceMemory(absl::Span<const Task> tasks,
                                                       absl::Span<void* const> addresses,
                                                       gpu::Queue& queue);

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_DEVICE_MEMORY_H_
