#include "core/backend/gpu/gpu_backend.h"

#include "core/backend/gpu/cutting.h"
#include "core/base/status.h"

namespace sameseed {

absl::StatusOr<std::shared_ptr<GpuBackend>> GpuBackend::Create(
    std::unique_ptr<gpu::Device> device) {
  gpu::Tables tables = {{}, CrcPowers()};
  for (int term = 0; term < format::kQuantileTerms; ++term) {
    for (int row = 0; row < format::kQuantileRows; ++row) {
      tables.quantile.halves[term / 4][row].bits[term % 4] = format::kQuantileTable.At(term, row);
    }
  }
  std::shared_ptr<GpuBackend> backend(new GpuBackend(std::move(device)));
  SAMESEED_ASSIGN_OR_RETURN(backend->probe_, backend->streams_.Lend());
  void* address = nullptr;
  SAMESEED_RETURN_IF_ERROR(
      StatusOf(*backend->device_,
               backend->device_->Allocate(gpu::Memory::kDevice, sizeof(tables), &address)));
  backend->tables_ = static_cast<gpu::Tables*>(address);
  SAMESEED_RETURN_IF_ERROR(backend->OnOwnStream([&](gpu::Queue& queue) {
    SAMESEED_RETURN_IF_ERROR(queue.CopyIn(address, &tables, sizeof(tables)));
    return queue.Wait();
  }));
  return backend;
}

GpuBackend::~GpuBackend() {
  if (tables_ != nullptr) device_->Free(gpu::Memory::kDevice, tables_);
}

absl::Status GpuBackend::OnOwnStream(absl::FunctionRef<absl::Status(gpu::Queue&)> work) {
  SAMESEED_ASSIGN_OR_RETURN(const gpu::StreamPool::Loan stream, streams_.Lend());
  gpu::Queue queue = QueueOn(stream.get());
  return work(queue);
}

bool GpuBackend::Supports(const Task& task) {
  return task.part == Part::kValues && task.values().Any(&Source::computes) &&
         gpu::ObstacleTo(task).empty();
}

absl::StatusOr<std::shared_ptr<gpu::Shipment>> GpuBackend::Ship(absl::Span<const gpu::Order> orders,
                                                                bool with_checksums) {
  SAMESEED_ASSIGN_OR_RETURN(gpu::StreamPool::Loan stream, streams_.Lend());
  const gpu::Stream borrowed = stream.get();
  auto shipment = std::make_unique<gpu::Shipment>(*device_, std::move(stream));
  gpu::Queue queue = QueueOn(borrowed);
  SAMESEED_RETURN_IF_ERROR(shipment->Start(orders, with_checksums, queue));
  shipped_bytes_ += shipment->size();
  return std::shared_ptr<gpu::Shipment>(shipment.release(), [this](gpu::Shipment* ended) {
    shipped_bytes_ -= ended->size();
    delete ended;
  });
}

absl::Status GpuBackend::Fill(const Piece& piece, uint8_t* out, Checksum* checksum) {
  SAMESEED_ASSIGN_OR_RETURN(const auto shipment,
                            Ship({{&piece, out != nullptr}}, checksum != nullptr));
  return shipment->Collect(0, piece, out, checksum);
}

absl::Status GpuBackend::FindAmax(const Piece& piece, const AmaxTable& table) {
  gpu::KernelJob job = gpu::JobFor(piece);
  const Range groups = gpu::GroupsOf(piece);
  job.action = gpu::Action::kFindAmax;
  job.first_group = groups.begin;
  std::vector<uint32_t> found(groups.size() + 1);  // The last says whether a step failed.
  SAMESEED_RETURN_IF_ERROR(OnOwnStream([&](gpu::Queue& queue) -> absl::Status {
    SAMESEED_ASSIGN_OR_RETURN(job.groups, queue.Zeros<uint32_t>(found.size()));
    job.failed = job.groups + groups.size();
    SAMESEED_RETURN_IF_ERROR(queue.AddMaking(piece, job));
    return queue.Download(found.data(), job.groups, found.size() * sizeof(uint32_t));
  }));
  if (found.back() != 0) return gpu::StepFailed();
  for (size_t i = 0; i < groups.size(); ++i) {
    // A group that this piece does not touch may be another thread's alone.
    if (found[i] != 0) table.Raise(groups.begin + i, found[i]);
  }
  return absl::OkStatus();
}

}  // namespace sameseed
