// One GPU as the engine knows it: not yet open, open and trusted, or set aside for good.
#ifndef SAMESEED_CORE_ENGINE_GPU_H_
#define SAMESEED_CORE_ENGINE_GPU_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "core/backend/gpu/gpu_backend.h"
#include "core/backend/gpu/runtimes.h"
#include "core/base/mutex.h"
#include "core/engine/generator.h"

namespace sameseed {

// Only wrong bits and a ruined context set a GPU aside. Any other failure is tried again, since
// memory may have been short. Thread-safe.
class Gpu {
 public:
  // Opens and self-tests the GPU. DATA_LOSS means that it gives wrong bits.
  using Opener = std::function<absl::StatusOr<std::shared_ptr<GpuBackend>>()>;

  Gpu(gpu::Id id, Opener open) : id_(id), open_(std::move(open)) {}

  gpu::Id id() const { return id_; }

  // The back end, which lasts as long as this object. The first call that succeeds opens it.
  absl::StatusOr<GpuBackend*> Open();

  // The back end, or else null. Failures to open are tried again at ever longer intervals.
  GpuBackend* IfReady();

  // Returns false if the GPU had already been set aside.
  bool SetAside(const absl::Status& why);

  BackendReport Report() const;

 private:
  void TryToOpen() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const gpu::Id id_;
  const Opener open_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<GpuBackend> backend_ ABSL_GUARDED_BY(mutex_);
  absl::Status problem_ ABSL_GUARDED_BY(mutex_) = absl::UnavailableError("it has not been opened");
  bool set_aside_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Duration pause_ ABSL_GUARDED_BY(mutex_) = absl::Seconds(1);
  absl::Time next_try_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_GPU_H_
