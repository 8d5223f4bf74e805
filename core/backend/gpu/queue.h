// Gathers work for one stream of one GPU, and launches all the jobs that share a kernel at once.
#ifndef SAMESEED_CORE_BACKEND_GPU_QUEUE_H_
#define SAMESEED_CORE_BACKEND_GPU_QUEUE_H_

#include <map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/backend/backend.h"
#include "core/backend/gpu/job.h"
#include "core/backend/gpu/pools.h"

namespace sameseed::gpu {

// Not thread-safe. Only Wait and Download wait for the GPU. The device memory that a queue hands
// out lasts until the stream has done all that was launched before the queue was destroyed.
class Queue {
 public:
  Queue(Device& device, PinnedPool& pinned, const Tables* tables, Stream stream);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  // Device memory for `count` items, left as it is, zeroed, or copied from the host.
  template <typename T>
  absl::StatusOr<T*> Borrow(size_t count) {
    return Typed<T>(BorrowBytes(count * sizeof(T)));
  }
  template <typename T>
  absl::StatusOr<T*> Zeros(size_t count) {
    return Typed<T>(ZeroBytes(count * sizeof(T)));
  }
  template <typename T>
  absl::StatusOr<T*> Upload(const T* items, size_t count) {
    return Typed<T>(UploadBytes(items, count * sizeof(T)));
  }

  // Ends a loan early, once the stream has done what has been launched.
  void GiveBack(void* address);

  // These add the work of a job from JobFor(piece), on values that it makes or on bytes that it
  // reads. The piece's first byte is at job.bytes, if that is not null. What is added between two
  // calls of Launch may run in any order.
  absl::Status AddMaking(const Piece& piece, const KernelJob& job);
  absl::Status AddReading(const Piece& piece, const KernelJob& job);

  // Adds the turning of `count` amaxes into factors, or of one into a global scale. What is to be
  // stored of them goes to `out`, unless that is null. `global` is null if the encoding has no such
  // scale.
  absl::Status AddScales(Encoding encoding, Part part, uint32_t* groups, uint64_t count,
                         const uint32_t* global, uint8_t* out);

  absl::Status Launch();

  // Copies from the host to the device, at once in the stream's order. `from` is not needed
  // after the call, since the bytes go through pinned memory.
  absl::Status CopyIn(void* to, const void* from, size_t size);

  // Host memory for CopyOut.
  absl::StatusOr<PinnedPool::Loan> Pinned(size_t size) { return pinned_.Lend(size, stream_); }

  // Launches, and copies from the device to pinned memory, in the stream's order.
  absl::Status CopyOut(uint8_t* pinned, const void* from, size_t size);

  absl::Status Wait() { return StatusOf(device_, device_.Wait(stream_)); }

  // Launches, and waits until the bytes have reached any memory of the host.
  absl::Status Download(void* to, const void* from, size_t size);

 private:
  template <typename T>
  static absl::StatusOr<T*> Typed(const absl::StatusOr<void*>& address) {
    if (!address.ok()) return address.status();
    return static_cast<T*>(*address);
  }

  absl::StatusOr<void*> BorrowBytes(size_t size);
  absl::StatusOr<void*> ZeroBytes(size_t size);
  absl::StatusOr<void*> UploadBytes(const void* from, size_t size);
  absl::Status AddMap(const Piece& piece, IndexMap map, const KernelJob& job);
  absl::Status Push(size_t kernel, const KernelJob& job);
  absl::StatusOr<const format::Instruction*> StepsOf(const Source& source);

  Device& device_;
  PinnedPool& pinned_;
  const Tables* const tables_;
  const Stream stream_;
  std::vector<void*> borrowed_;
  PinnedPool::Loan staging_;
  size_t staged_ = 0;  // How much of it has been used.
  std::map<const format::Program*, const format::Instruction*> steps_;
  std::map<std::pair<size_t, uint64_t>, std::vector<KernelJob>> pending_;  // By kernel and seed.
  size_t pending_jobs_ = 0;
};

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_QUEUE_H_
