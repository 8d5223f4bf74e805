// Sends each piece to a back end that can do it, and has the CPU redo what a GPU fails at.
#ifndef SAMESEED_CORE_ENGINE_DISPATCHER_H_
#define SAMESEED_CORE_ENGINE_DISPATCHER_H_

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/backend/cpu/cpu_backend.h"
#include "core/backend/gpu/gpu_backend.h"
#include "core/base/mutex.h"
#include "core/engine/generator.h"

namespace sameseed {

using Warn = std::function<void(const std::string& message)>;

// What happens when the CPU would do arithmetic that a GPU was there for.
enum class CpuFallback : uint8_t { kSilent, kWarn, kRefuse };

// Why the GPU cannot do a task's arithmetic, as a message that names the tensor. Empty if it can,
// or if there is none to do.
std::string WhyNotOnGpu(const Task& task);

// Thread-safe.
class Dispatcher {
 public:
  // The least task worth sending to a GPU, in elements.
  struct Thresholds {
    uint64_t checksum_only = 0;
    uint64_t with_bytes = 0;
  };

  Dispatcher(const CpuKernels& kernels, const std::vector<std::shared_ptr<GpuBackend>>& gpus,
             Thresholds thresholds, Warn warn, CpuFallback fallback = CpuFallback::kSilent);

  CpuBackend& cpu() { return cpu_; }
  bool has_gpus() const { return !gpus_.empty(); }

  // The most elements that a piece of this task should have: one chunk, unless a back end has no
  // bytes to hand over and is much faster for being given more.
  uint64_t PieceLimit(const Task& task, bool with_bytes) const;

  absl::Status Fill(const Piece& piece, uint8_t* out, Checksum* checksum);
  absl::Status FindAmax(const Piece& piece, const AmaxTable& table);

  // Warns, once for each cause, or fails, if the GPU cannot do this task and that is not silent.
  absl::Status AllowOnCpu(const Task& task);

  // Memory for Fill to write to, pinned if that helps a GPU. Null if there is none to be had.
  std::shared_ptr<uint8_t> Allocate(size_t size) const;

  std::vector<BackendReport> Reports() const;

 private:
  struct Gpu {
    std::shared_ptr<GpuBackend> backend;
    std::atomic<bool> failed = false;
  };

  bool Suits(const Gpu& gpu, const Task& task, bool with_bytes) const;
  absl::Status Run(const Piece& piece, bool with_bytes,
                   const std::function<absl::Status(Backend&)>& work);

  CpuBackend cpu_;
  std::deque<Gpu> gpus_;
  const Thresholds thresholds_;
  const Warn warn_;
  const CpuFallback fallback_;
  std::atomic<size_t> turn_ = 0;
  mutable absl::Mutex mutex_;
  std::set<absl::string_view> announced_ ABSL_GUARDED_BY(mutex_);
  std::map<const Gpu*, std::string> problems_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_DISPATCHER_H_
