// The back end for one GPU: every random initializer without steps, in every dtype and scaling.
#ifndef SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_
#define SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_

#include <memory>
#include <mutex>
#include <vector>

#include "core/backend/backend.h"
#include "core/backend/gpu/device.h"

namespace sameseed {

// Calls from different threads use different streams, so that one's kernel overlaps another's copy.
class GpuBackend final : public Backend {
 public:
  static absl::StatusOr<std::shared_ptr<GpuBackend>> Create(std::unique_ptr<gpu::Device> device);
  ~GpuBackend() override;

  gpu::Device& device() const { return *device_; }

  std::string name() const override { return device_->name(); }
  bool Supports(const Task& task) const override;
  absl::Status Fill(const Piece& piece, uint8_t* out, Checksum* checksum) override;
  absl::Status FindAmax(const Piece& piece, const AmaxTable& table) override;

  // Queues the writing of a piece to device memory on the caller's stream. Only scaled pieces wait
  // for the stream.
  absl::Status FillDevice(const Piece& piece, uint8_t* out, gpu::Stream stream);

  // Copies host memory to the device on the caller's stream, and waits for it.
  absl::Status Upload(void* to, const void* from, size_t size, gpu::Stream stream);

 private:
  class Buffer;
  struct Lane;

  explicit GpuBackend(std::unique_ptr<gpu::Device> device);

  absl::Status Check(const gpu::Error& error) const;
  template <typename Work>
  absl::Status OnLane(Work work);
  absl::Status UploadScales(const Piece& piece, Lane& lane, gpu::Stream stream,
                            gpu::Launch& launch);
  absl::Status RunRectangles(const Piece& piece, gpu::Launch launch, gpu::Stream stream);

  const std::unique_ptr<gpu::Device> device_;
  const std::unique_ptr<Buffer> tables_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_GPU_GPU_BACKEND_H_
