// The back end for one GPU: every random initializer and every step, in every dtype and scaling.
#ifndef SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_
#define SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_

#include <atomic>
#include <memory>

#include "absl/functional/function_ref.h"
#include "core/backend/backend.h"
#include "core/backend/gpu/pools.h"
#include "core/backend/gpu/queue.h"
#include "core/backend/gpu/shipment.h"

namespace sameseed {

// Each call has a stream of its own, so that one's kernels overlap another's copies. A step that
// fails is INVALID_ARGUMENT, but only the CPU says at which element.
class GpuBackend final : public Backend {
 public:
  static absl::StatusOr<std::shared_ptr<GpuBackend>> Create(std::unique_ptr<gpu::Device> device);
  ~GpuBackend() override;

  // Whether a GPU can do this task's pieces.
  static bool Supports(const Task& task);

  std::string name() const override { return device_->name(); }
  absl::Status Fill(const Piece& piece, uint8_t* out, Checksum* checksum) override;
  absl::Status FindAmax(const Piece& piece, const AmaxTable& table) override;

  // Starts making pieces for the host, and does not wait. The back end must outlive the shipment.
  absl::StatusOr<std::shared_ptr<gpu::Shipment>> Ship(absl::Span<const gpu::Order> orders,
                                                      bool with_checksums);

  // The pinned memory that this GPU's shipments hold.
  uint64_t shipped_bytes() const { return shipped_bytes_; }

  // Whether an error has ruined the GPU's context, so that every later call would fail too.
  bool IsBroken() { return !device_->Wait(probe_.get()).empty(); }

  // For work on a stream of the caller's. The back end must outlive the queue.
  gpu::Queue QueueOn(gpu::Stream stream) { return {*device_, pinned_, tables_, stream}; }

  // Calls `work` with a stream that nothing else is using.
  absl::Status OnOwnStream(absl::FunctionRef<absl::Status(gpu::Queue&)> work);

 private:
  explicit GpuBackend(std::unique_ptr<gpu::Device> device) : device_(std::move(device)) {}

  const std::unique_ptr<gpu::Device> device_;
  gpu::StreamPool streams_{*device_};
  gpu::PinnedPool pinned_{*device_};
  gpu::StreamPool::Loan probe_;    // Is given no work, so waiting for it takes no time.
  gpu::Tables* tables_ = nullptr;  // In device memory.
  std::atomic<uint64_t> shipped_bytes_ = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_
