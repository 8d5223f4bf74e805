// Turns pieces of tasks into jobs, and finds the fastest kernel for each.
#ifndef SAMESEED_CORE_BACKEND_GPU_CUTTING_H_
#define SAMESEED_CORE_BACKEND_GPU_CUTTING_H_

#include "absl/strings/string_view.h"
#include "core/backend/backend.h"
#include "core/backend/gpu/device.h"
#include "core/backend/gpu/job.h"

namespace sameseed::gpu {

// Whether a region breaks into so many small rectangles that it is better left to the CPU.
bool IsFragmented(const Region& region);

// What keeps the kernels from making a task, as a noun phrase. Empty if nothing does.
absl::string_view ObstacleTo(const Task& task);

// A job that reads a piece's bytes, but has no device memory yet and has not been cut.
KernelJob JobFor(const Piece& piece);

// Has such a job make the values of one of the piece's patches instead.
void SetSource(const Task& task, const Patch& patch, KernelJob& job);

// The scaling groups from the start of a piece's first band to the end of its last.
Range GroupsOf(const Piece& piece);

// The error for a job that reports a failed step.
absl::Status StepFailed();

// A piece's checksum, from what its jobs summed.
Checksum ChecksumOf(const Piece& piece, const Sums& sums);

// Narrows `job` to the longest start of `range` that one kernel can do, and returns the number of
// that kernel. `slice` is the task's IndexMap::OfSlice, and `patch` a contiguous map that holds the
// range. job.bytes is the address of range.begin.
size_t CutJob(const IndexMap& slice, const IndexMap& patch, Range range, LaunchShape shape,
              KernelJob& job);

size_t GeneralKernelFor(const KernelJob& job);

// Divides the jobs of one launch into tiles, and returns how many there are.
uint32_t AssignTiles(size_t kernel, LaunchShape shape, absl::Span<KernelJob> jobs);

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_CUTTING_H_
