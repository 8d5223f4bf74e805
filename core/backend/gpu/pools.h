// What is slow to make on a GPU, and so is kept for the next call: pinned memory and streams.
#ifndef SAMESEED_CORE_BACKEND_GPU_POOLS_H_
#define SAMESEED_CORE_BACKEND_GPU_POOLS_H_

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/backend/gpu/device.h"
#include "core/base/mutex.h"

namespace sameseed::gpu {

// An INTERNAL error that names the device, unless `error` is empty.
absl::Status StatusOf(const Device& device, const Error& error);

// Pinned host memory, for copies that the host does not wait for. Thread-safe. The pool must
// outlive what it lends.
class PinnedPool {
 public:
  // Blocks come in these sizes. A larger request gets a block of its own size.
  static constexpr size_t kSmall = 64 << 10;
  static constexpr size_t kMedium = 2 << 20;
  static constexpr size_t kLarge = 18 << 20;

  struct Block {
    uint8_t* bytes = nullptr;
    size_t size = 0;
    Event done = nullptr;
    Stream stream = nullptr;  // The one that it was last lent for.
  };

  // Once a loan ends, its block is lent again only after the stream has done what it was given.
  using Loan = std::unique_ptr<Block, std::function<void(Block*)>>;

  explicit PinnedPool(Device& device) : device_(device) {}
  ~PinnedPool();

  // At least `size` bytes, for copies on `stream`. It waits only if that stream is far behind.
  absl::StatusOr<Loan> Lend(size_t size, Stream stream);

 private:
  absl::StatusOr<Block*> Take(size_t size, Stream stream);

  Device& device_;
  absl::Mutex mutex_;
  std::deque<Block> blocks_ ABSL_GUARDED_BY(mutex_);
  std::vector<Block*> returned_ ABSL_GUARDED_BY(mutex_);  // The oldest first.
};

// Streams that one call has to itself. Thread-safe. The pool must outlive what it lends.
class StreamPool {
 public:
  using Loan = std::unique_ptr<void, std::function<void(Stream)>>;

  explicit StreamPool(Device& device) : device_(device) {}
  ~StreamPool();

  absl::StatusOr<Loan> Lend();

 private:
  Device& device_;
  absl::Mutex mutex_;
  std::vector<Stream> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_POOLS_H_
