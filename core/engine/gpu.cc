#include "core/engine/gpu.h"

#include <algorithm>

#include "absl/time/clock.h"

namespace sameseed {

absl::StatusOr<GpuBackend*> Gpu::Open() {
  const MutexLock lock(mutex_);
  if (!problem_.ok() && !set_aside_) TryToOpen();
  if (!problem_.ok()) return problem_;
  return backend_.get();
}

GpuBackend* Gpu::IfReady() {
  const MutexLock lock(mutex_);
  if (!problem_.ok() && !set_aside_ && absl::Now() >= next_try_) TryToOpen();
  return problem_.ok() ? backend_.get() : nullptr;
}

void Gpu::TryToOpen() {
  absl::StatusOr<std::shared_ptr<GpuBackend>> opened = open_();
  if (opened.ok()) {
    backend_ = *std::move(opened);
    problem_ = absl::OkStatus();
    return;
  }
  problem_ = absl::UnavailableError(opened.status().message());
  set_aside_ = absl::IsDataLoss(opened.status());
  next_try_ = absl::Now() + pause_;
  pause_ = std::min(2 * pause_, absl::Minutes(10));
}

bool Gpu::SetAside(const absl::Status& why) {
  const MutexLock lock(mutex_);
  if (std::exchange(set_aside_, true)) return false;
  problem_ = absl::UnavailableError(why.message());
  return true;
}

BackendReport Gpu::Report() const {
  const MutexLock lock(mutex_);
  return {backend_ != nullptr ? backend_->name() : id_.name(), problem_.ok(),
          std::string(problem_.message())};
}

}  // namespace sameseed
