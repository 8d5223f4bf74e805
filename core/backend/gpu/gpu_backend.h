// The back end for one GPU: every random initializer and every step, in every dtype and scaling.
#ifndef SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_
#define SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/backend/backend.h"
#include "core/backend/gpu/device.h"
#include "core/backend/gpu/queue.h"
#include "core/base/mutex.h"

namespace sameseed {

// Calls from different threads use different streams, so that one's kernel overlaps another's copy.
// A step that fails is INVALID_ARGUMENT, but only the CPU says at which element.
class GpuBackend final : public Backend {
 public:
  static absl::StatusOr<std::shared_ptr<GpuBackend>> Create(std::unique_ptr<gpu::Device> device);
  ~GpuBackend() override;

  gpu::Device& device() const { return *device_; }

  std::string name() const override { return device_->name(); }
  bool Supports(const Task& task) const override;
  absl::Status Fill(const Piece& piece, uint8_t* out, Checksum* checksum) override;
  absl::Status FindAmax(const Piece& piece, const AmaxTable& table) override;

  // For work on a stream of the caller's. The back end must outlive it.
  gpu::Queue QueueOn(gpu::Stream stream) const { return {*device_, tables_, stream}; }

  // Calls `work` with a stream that nothing else is using, and then waits for that stream.
  absl::Status OnOwnStream(absl::FunctionRef<absl::Status(gpu::Queue&)> work);

 private:
  explicit GpuBackend(std::unique_ptr<gpu::Device> device) : device_(std::move(device)) {}

  const std::unique_ptr<gpu::Device> device_;
  gpu::Tables* tables_ = nullptr;  // In device memory.
  absl::Mutex mutex_;
  std::vector<gpu::Stream> idle_streams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_
