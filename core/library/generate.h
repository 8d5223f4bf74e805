// Making a model's tensors. Whatever is made from a lock is checked against it, and a difference is
// a Mismatch. Each function is thread-safe.
#ifndef SAMESEED_CORE_LIBRARY_GENERATE_H_
#define SAMESEED_CORE_LIBRARY_GENERATE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/library/context.h"
#include "core/library/weights.h"

namespace sameseed {

// Whether the lock has the checksum of exactly the bytes of a task.
bool IsRecorded(const Weights& weights, const Task& task);

// TasksToProve and LockComparison are the two halves of CheckAgainstLock, for a caller that
// schedules the hashing itself. This returns the whole tensors that must be hashed to prove a lock
// that has no seal. `has_crc` says whether the caller will know the crc64 of one of the tasks in
// `made`.
std::vector<Task> TasksToProve(const Weights& weights, absl::Span<const Task> made,
                               absl::FunctionRef<bool(size_t)> has_crc);

// Compares with a lock those tasks that it records.
class LockComparison {
 public:
  explicit LockComparison(const Weights& weights) : weights_(weights) {}

  void Add(const Task& task, uint64_t crc64);
  absl::Status Result() const;

 private:
  const Weights& weights_;
  std::vector<std::string> faults_;
};

// `made` are tasks of the model's tensors, in any slices and dtypes. `crcs` is empty, or has the
// crc64 of each one's bytes where that is known. If the lock needs proof, the tensors behind the
// others are hashed whole, each once in a process.
absl::Status CheckAgainstLock(const Weights& weights, absl::Span<const Task> made,
                              absl::Span<const std::optional<uint64_t>> crcs,
                              const Context& context);

struct Checksums {
  std::vector<Checksum> of_tasks;
  std::optional<std::string> digest;  // Slices and shards have none.
};

// Makes the chosen tensors; with a null sink, only their checksums. `checksums` is set even if the
// result is a Mismatch.
absl::Status Generate(const Weights& weights, Sink* sink, const Context& context,
                      Checksums& checksums);

// Makes any tasks of the model's tensors.
absl::Status Fill(const Weights& weights, absl::Span<const Task> tasks, Sink& sink,
                  const Context& context);

// The same in the memory of a GPU, as Engine::FillDevice does. With a lock, it waits for the
// stream.
absl::Status FillDevice(const Weights& weights, absl::Span<const Task> tasks,
                        absl::Span<void* const> addresses, gpu::Id id, gpu::Stream stream,
                        const Context& context);

// One result for each of the chosen tasks.
absl::StatusOr<std::vector<Statistics>> Measure(const Weights& weights, uint64_t bins,
                                                const Context& context);

}  // namespace sameseed

#endif  // SAMESEED_CORE_LIBRARY_GENERATE_H_
