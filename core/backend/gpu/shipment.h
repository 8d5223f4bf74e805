// Pieces that a GPU makes for the host: a few launches, one copy and one wait for them all.
#ifndef SAMESEED_CORE_BACKEND_GPU_SHIPMENT_H_
#define SAMESEED_CORE_BACKEND_GPU_SHIPMENT_H_

#include <optional>
#include <vector>

#include "core/backend/gpu/queue.h"

namespace sameseed::gpu {

struct Order {
  const Piece* piece;
  bool with_bytes;
};

class Shipment {
 public:
  Shipment(Device& device, StreamPool::Loan stream) : device_(device), stream_(std::move(stream)) {}

  // Gives the work to `queue`, which is on this shipment's stream. The pieces are not kept.
  absl::Status Start(absl::Span<const Order> orders, bool with_checksums, Queue& queue);

  // Once started: the size of its pinned memory.
  uint64_t size() const { return arrived_->size; }

  // Hands over the order at `index`, whose piece is `piece`. Either output may be null. Only the
  // first call waits for the GPU. Thread-safe.
  absl::Status Collect(size_t index, const Piece& piece, uint8_t* out, Checksum* checksum);

 private:
  Device& device_;
  const StreamPool::Loan stream_;
  PinnedPool::Loan arrived_;       // An Outcome for each order, and then their bytes.
  std::vector<uint64_t> offsets_;  // Of each order's bytes.
  absl::Mutex mutex_;
  std::optional<absl::Status> waited_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_SHIPMENT_H_
