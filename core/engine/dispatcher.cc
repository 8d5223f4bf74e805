#include "core/engine/dispatcher.h"

#include <algorithm>

#include "core/backend/gpu/cutting.h"
#include "core/base/status.h"
#include "core/plan/work.h"

namespace sameseed {
namespace {

// For each GPU. Readers that stall can hold this much, after which others get smaller shipments.
constexpr uint64_t kMostShippedBytes = 128 << 20;

}  // namespace

std::string WhyNotOnGpu(const Task& task) {
  const absl::string_view obstacle = gpu::ObstacleTo(task);
  if (obstacle.empty() || !task.values().Any(&Source::computes) || task.range.size() == 0)
    return "";
  const std::string label = Label(task.plan->name());
  return absl::StrCat(label, label.empty() ? "" : ": ", "the GPU has no kernel for ", obstacle);
}

Dispatcher::Dispatcher(const CpuKernels& kernels, std::vector<std::shared_ptr<Gpu>> gpus,
                       Thresholds thresholds, Warn warn, CpuFallback fallback)
    : cpu_(kernels),
      gpus_(std::move(gpus)),
      thresholds_(thresholds),
      warn_(std::move(warn)),
      fallback_(fallback) {}

bool Dispatcher::PrefersGpu(const Task& task, bool with_bytes) const {
  return has_gpus() &&
         task.range.size() >= (with_bytes ? thresholds_.with_bytes : thresholds_.checksum_only) &&
         GpuBackend::Supports(task) &&
         std::any_of(gpus_.begin(), gpus_.end(), std::mem_fn(&Gpu::IfReady));
}

uint64_t Dispatcher::PieceLimit(const Task& task, bool with_bytes) const {
  if (!with_bytes && HashesWithoutGenerating(task)) return kMaxElements;
  const bool large = !with_bytes && PrefersGpu(task, false);
  return (large ? kGpuPieceWork : format::kChunkElements) / ElementCost(task);
}

void Dispatcher::WarnOnce(absl::string_view cause, const std::string& message) {
  const MutexLock lock(mutex_);
  if (announced_.emplace(cause).second && warn_) warn_(message);
}

absl::Status Dispatcher::AllowOnCpu(const Task& task) {
  const std::string why = fallback_ == CpuFallback::kSilent ? "" : WhyNotOnGpu(task);
  if (why.empty()) return absl::OkStatus();
  if (fallback_ == CpuFallback::kRefuse) {
    return absl::UnimplementedError(why + ", and --strict-device rules out the CPU");
  }
  WarnOnce(gpu::ObstacleTo(task), why + ", so the CPU makes this and any like it");
  return absl::OkStatus();
}

absl::Status Dispatcher::Blame(Gpu& gpu, const absl::Status& failure, Work work) {
  // The CPU says which element a step fails at. If it finds none, the GPU's bits were wrong.
  const bool wrong_bits = absl::IsInvalidArgument(failure);
  if (wrong_bits) SAMESEED_RETURN_IF_ERROR(work(cpu_));
  GpuBackend* const backend = gpu.IfReady();
  if (backend == nullptr) return absl::OkStatus();
  const bool lasting = wrong_bits || backend->IsBroken();
  if (lasting && !gpu.SetAside(failure)) return absl::OkStatus();
  const std::string message = absl::StrCat(
      failure.message(), lasting ? "; this GPU is set aside" : "; this GPU stays in use",
      fallback_ == CpuFallback::kRefuse ? "" : ", and its work is redone");
  WarnOnce(absl::StrCat(gpu.id().name(), message), message);
  return absl::OkStatus();
}

absl::Status Dispatcher::Run(const Piece& piece, bool with_bytes, Work work) {
  if (gpus_.empty() || piece.range.size() == 0) return work(cpu_);
  const size_t tries = PrefersGpu(*piece.task, with_bytes) ? gpus_.size() : 0;
  const size_t first = turn_++;
  for (size_t i = 0; i < tries; ++i) {
    Gpu& gpu = *gpus_[(first + i) % gpus_.size()];
    GpuBackend* const backend = gpu.IfReady();
    if (backend == nullptr) continue;
    absl::Status status = work(*backend);
    if (status.ok()) return status;
    SAMESEED_RETURN_IF_ERROR(Blame(gpu, status, work));
  }
  if (fallback_ == CpuFallback::kRefuse && GpuBackend::Supports(*piece.task)) {
    return absl::UnavailableError("every GPU has failed, and --strict-device rules out the CPU");
  }
  SAMESEED_RETURN_IF_ERROR(AllowOnCpu(*piece.task));
  return work(cpu_);
}

bool Dispatcher::HasRoomToShip() const {
  uint64_t held = 0;
  for (const std::shared_ptr<Gpu>& gpu : gpus_) {
    if (const GpuBackend* backend = gpu->IfReady()) held += backend->shipped_bytes();
  }
  return held < kMostShippedBytes * gpus_.size();
}

Receipt Dispatcher::Ship(absl::Span<const gpu::Order> orders, bool with_checksums) {
  for (size_t i = 0; i < gpus_.size() && !orders.empty(); ++i) {
    Gpu& gpu = *gpus_[shipments_++ % gpus_.size()];
    GpuBackend* const backend = gpu.IfReady();
    if (backend == nullptr) continue;
    absl::StatusOr<std::shared_ptr<gpu::Shipment>> shipment = backend->Ship(orders, with_checksums);
    if (shipment.ok()) return {&gpu, *std::move(shipment)};
  }
  return {};
}

absl::Status Dispatcher::Fill(const Piece& piece, const Receipt& receipt, uint8_t* out,
                              Checksum* checksum) {
  const auto fill = [&](Backend& backend) { return backend.Fill(piece, out, checksum); };
  if (receipt.shipment != nullptr && receipt.gpu->IfReady() != nullptr) {
    absl::Status status = receipt.shipment->Collect(receipt.index, piece, out, checksum);
    if (status.ok()) return status;
    SAMESEED_RETURN_IF_ERROR(Blame(*receipt.gpu, status, fill));
  }
  return Run(piece, out != nullptr, fill);
}

absl::Status Dispatcher::FindAmax(const Piece& piece, const AmaxTable& table) {
  return Run(piece, false, [&](Backend& backend) { return backend.FindAmax(piece, table); });
}

std::vector<BackendReport> Dispatcher::Reports() const {
  std::vector<BackendReport> reports = {{cpu_.name(), true, ""}};
  for (const std::shared_ptr<Gpu>& gpu : gpus_) reports.push_back(gpu->Report());
  return reports;
}

}  // namespace sameseed
