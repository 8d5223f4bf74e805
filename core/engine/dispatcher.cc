#include "core/engine/dispatcher.h"

#include <algorithm>
#include <cstdlib>

#include "core/backend/gpu/cutting.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/plan/work.h"

namespace sameseed {
namespace {

// A few milliseconds of a GPU's time: long beside a launch, short beside a deadline.
constexpr uint64_t kGpuPieceElements = uint64_t{1} << 29;

}  // namespace

std::string WhyNotOnGpu(const Task& task) {
  const absl::string_view obstacle = gpu::ObstacleTo(task);
  if (obstacle.empty() || !task.values().Any(&Source::computes) || task.range.size() == 0)
    return "";
  const std::string label = Label(task.plan->name());
  return absl::StrCat(label, label.empty() ? "" : ": ", "the GPU has no kernel for ", obstacle);
}

Dispatcher::Dispatcher(const CpuKernels& kernels,
                       const std::vector<std::shared_ptr<GpuBackend>>& gpus, Thresholds thresholds,
                       Warn warn, CpuFallback fallback)
    : cpu_(kernels), thresholds_(thresholds), warn_(std::move(warn)), fallback_(fallback) {
  for (const std::shared_ptr<GpuBackend>& backend : gpus) gpus_.emplace_back().backend = backend;
}

bool Dispatcher::Suits(const Gpu& gpu, const Task& task, bool with_bytes) const {
  return !gpu.failed &&
         task.range.size() >= (with_bytes ? thresholds_.with_bytes : thresholds_.checksum_only) &&
         gpu.backend->Supports(task);
}

uint64_t Dispatcher::PieceLimit(const Task& task, bool with_bytes) const {
  const uint64_t cost = ElementCost(task);
  if (!with_bytes) {
    if (HashesWithoutGenerating(task)) return kMaxElements;
    for (const Gpu& gpu : gpus_) {
      if (Suits(gpu, task, false)) return kGpuPieceElements / cost;
    }
  }
  return format::kChunkElements / cost;
}

absl::Status Dispatcher::AllowOnCpu(const Task& task) {
  const std::string why = fallback_ == CpuFallback::kSilent ? "" : WhyNotOnGpu(task);
  if (why.empty()) return absl::OkStatus();
  if (fallback_ == CpuFallback::kRefuse) {
    return absl::UnimplementedError(why + ", and --strict-device rules out the CPU");
  }
  const MutexLock lock(mutex_);
  if (announced_.insert(gpu::ObstacleTo(task)).second) {
    warn_(why + ", so the CPU makes this and any like it");
  }
  return absl::OkStatus();
}

absl::Status Dispatcher::Run(const Piece& piece, bool with_bytes,
                             const std::function<absl::Status(Backend&)>& work) {
  if (gpus_.empty() || piece.range.size() == 0) return work(cpu_);
  const bool strict = fallback_ == CpuFallback::kRefuse;
  const size_t first = turn_++;
  for (size_t i = 0; i < gpus_.size(); ++i) {
    Gpu& gpu = gpus_[(first + i) % gpus_.size()];
    if (!Suits(gpu, *piece.task, with_bytes)) continue;
    absl::Status status = work(*gpu.backend);
    if (status.ok()) return status;
    // The CPU says which element a step fails at. If it finds none, the GPU is at fault.
    if (absl::IsInvalidArgument(status)) SAMESEED_RETURN_IF_ERROR(work(cpu_));
    const MutexLock lock(mutex_);
    if (gpu.failed.exchange(true)) continue;
    problems_[&gpu] = std::string(status.message());
    if (warn_) {
      warn_(absl::StrCat(status.message(), "; this GPU is set aside",
                         strict ? "" : " and its work is redone"));
    }
  }
  if (strict && gpus_[0].backend->Supports(*piece.task)) {
    return absl::UnavailableError("every GPU has failed, and --strict-device rules out the CPU");
  }
  SAMESEED_RETURN_IF_ERROR(AllowOnCpu(*piece.task));
  return work(cpu_);
}

absl::Status Dispatcher::Fill(const Piece& piece, uint8_t* out, Checksum* checksum) {
  return Run(piece, out != nullptr,
             [&](Backend& backend) { return backend.Fill(piece, out, checksum); });
}

absl::Status Dispatcher::FindAmax(const Piece& piece, const AmaxTable& table) {
  return Run(piece, false, [&](Backend& backend) { return backend.FindAmax(piece, table); });
}

std::shared_ptr<uint8_t> Dispatcher::Allocate(size_t size) const {
  for (const Gpu& gpu : gpus_) {
    void* pinned = nullptr;
    if (gpu.failed || thresholds_.with_bytes == UINT64_MAX ||
        !gpu.backend->device().Allocate(gpu::Memory::kPinnedHost, size, &pinned).empty()) {
      continue;
    }
    return {static_cast<uint8_t*>(pinned), [backend = gpu.backend](uint8_t* address) {
              backend->device().Free(gpu::Memory::kPinnedHost, address);
            }};
  }
  return {static_cast<uint8_t*>(std::aligned_alloc(64, CeilDivide(size + 1, 64) * 64)), std::free};
}

std::vector<BackendReport> Dispatcher::Reports() const {
  std::vector<BackendReport> reports = {{cpu_.name(), true, ""}};
  const MutexLock lock(mutex_);
  for (const Gpu& gpu : gpus_) {
    const auto problem = problems_.find(&gpu);
    reports.push_back(
        {gpu.backend->name(), !gpu.failed, problem == problems_.end() ? "" : problem->second});
  }
  return reports;
}

}  // namespace sameseed
