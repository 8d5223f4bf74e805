// Sends each piece to a back end that can do it, and has the CPU redo what a GPU fails at.
#ifndef SAMESEED_CORE_ENGINE_DISPATCHER_H_
#define SAMESEED_CORE_ENGINE_DISPATCHER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/backend/cpu/cpu_backend.h"
#include "core/base/mutex.h"
#include "core/engine/gpu.h"

namespace sameseed {

using Warn = std::function<void(const std::string& message)>;

// What happens when the CPU would do arithmetic that a GPU was there for.
enum class CpuFallback : uint8_t { kSilent, kWarn, kRefuse };

// Why the GPU cannot do a task's arithmetic, as a message that names the tensor. Empty if it can,
// or if there is none to do.
std::string WhyNotOnGpu(const Task& task);

// The most work that a GPU is given at once: a few milliseconds of its time, which is long beside a
// launch and short beside a deadline.
inline constexpr uint64_t kGpuPieceWork = uint64_t{1} << 29;

// A piece's place in a shipment. The default is for a piece that no GPU has started on.
struct Receipt {
  Gpu* gpu = nullptr;
  std::shared_ptr<gpu::Shipment> shipment;
  size_t index = 0;
};

// Thread-safe.
class Dispatcher {
 public:
  // The least task worth sending to a GPU, in elements.
  struct Thresholds {
    uint64_t checksum_only = 0;
    uint64_t with_bytes = 0;
  };

  Dispatcher(const CpuKernels& kernels, std::vector<std::shared_ptr<Gpu>> gpus,
             Thresholds thresholds, Warn warn, CpuFallback fallback = CpuFallback::kSilent);

  CpuBackend& cpu() { return cpu_; }
  bool has_gpus() const { return !gpus_.empty(); }

  // The most elements that a piece of this task should have: one chunk, unless a back end has no
  // bytes to hand over and is much faster for being given more.
  uint64_t PieceLimit(const Task& task, bool with_bytes) const;

  // Whether this task's pieces go to a GPU, if one is ready.
  bool PrefersGpu(const Task& task, bool with_bytes) const;

  // Whether shipments hold little enough pinned memory for a large one to be added.
  bool HasRoomToShip() const;

  // Starts the next GPU on these pieces, and returns the receipt of the first. If no GPU can start,
  // the receipt has no shipment, and Fill will try each piece alone.
  Receipt Ship(absl::Span<const gpu::Order> orders, bool with_checksums);

  absl::Status Fill(const Piece& piece, const Receipt& receipt, uint8_t* out, Checksum* checksum);
  absl::Status FindAmax(const Piece& piece, const AmaxTable& table);

  // Warns, once for each cause, or fails, if the GPU cannot do this task and that is not silent.
  absl::Status AllowOnCpu(const Task& task);

  std::vector<BackendReport> Reports() const;

 private:
  using Work = absl::FunctionRef<absl::Status(Backend&)>;

  absl::Status Run(const Piece& piece, bool with_bytes, Work work);

  // Decides what a GPU's failure at `work` means. Returns an error only if the request is at fault.
  absl::Status Blame(Gpu& gpu, const absl::Status& failure, Work work);

  void WarnOnce(absl::string_view cause, const std::string& message);

  CpuBackend cpu_;
  const std::vector<std::shared_ptr<Gpu>> gpus_;
  const Thresholds thresholds_;
  const Warn warn_;
  const CpuFallback fallback_;
  // The GPUs take turns at single pieces, and at shipments.
  std::atomic<size_t> turn_ = 0;
  std::atomic<size_t> shipments_ = 0;
  absl::Mutex mutex_;
  std::set<std::string> announced_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_DISPATCHER_H_
