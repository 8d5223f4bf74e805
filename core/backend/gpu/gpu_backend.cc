#include "core/backend/gpu/gpu_backend.h"

#include "core/backend/gpu/cutting.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

// What comes back from the jobs of one piece.
struct Outcome {
  gpu::Sums sums;
  uint32_t failed;
};

// The groups from the start of a piece's first band to the end of its last.
Range GroupsOf(const Piece& piece) {
  const format::GroupGrid grid = piece.task->grid();
  const Range range = piece.task->Unpacked(piece.range);
  const uint64_t first = GroupAt(grid, range.begin).group;
  const uint64_t last = GroupAt(grid, range.end - 1).group;
  return {first - first % grid.groups_across,
          last - last % grid.groups_across + grid.groups_across};
}

// Runs a job on a piece, and waits for it.
absl::Status Run(gpu::Queue& queue, const Piece& piece, gpu::KernelJob job, Checksum* checksum) {
  SAMESEED_ASSIGN_OR_RETURN(Outcome* const on_device, queue.Zeros<Outcome>(1));
  job.failed = &on_device->failed;
  if (checksum != nullptr) job.sums = &on_device->sums;
  SAMESEED_RETURN_IF_ERROR(queue.AddMaking(piece, job));
  Outcome outcome = {};
  SAMESEED_RETURN_IF_ERROR(queue.Download(&outcome, on_device, sizeof(outcome)));
  if (outcome.failed != 0) return BadInput("a step gives a value that cannot be stored");
  if (checksum != nullptr) *checksum = gpu::ChecksumOf(piece, outcome.sums);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<GpuBackend>> GpuBackend::Create(
    std::unique_ptr<gpu::Device> device) {
  gpu::Tables tables = {{}, CrcPowers()};
  for (int term = 0; term < format::kQuantileTerms; ++term) {
    for (int row = 0; row < format::kQuantileRows; ++row) {
      tables.quantile.halves[term / 4][row].bits[term % 4] = format::kQuantileTable.At(term, row);
    }
  }
  std::shared_ptr<GpuBackend> backend(new GpuBackend(std::move(device)));
  void* address = nullptr;
  SAMESEED_RETURN_IF_ERROR(
      StatusOf(backend->device(),
               backend->device().Allocate(gpu::Memory::kDevice, sizeof(tables), &address)));
  backend->tables_ = static_cast<gpu::Tables*>(address);
  SAMESEED_RETURN_IF_ERROR(backend->OnOwnStream(
      [&](gpu::Queue& queue) { return queue.CopyIn(address, &tables, sizeof(tables)); }));
  return backend;
}

GpuBackend::~GpuBackend() {
  for (const gpu::Stream stream : idle_streams_) device_->FreeStream(stream);
  if (tables_ != nullptr) device_->Free(gpu::Memory::kDevice, tables_);
}

absl::Status GpuBackend::OnOwnStream(absl::FunctionRef<absl::Status(gpu::Queue&)> work) {
  gpu::Stream stream = nullptr;
  if (const MutexLock lock(mutex_); !idle_streams_.empty()) {
    stream = idle_streams_.back();
    idle_streams_.pop_back();
  }
  if (stream == nullptr) SAMESEED_RETURN_IF_ERROR(StatusOf(*device_, device_->NewStream(&stream)));
  absl::Status status = [&] {
    gpu::Queue queue = QueueOn(stream);
    return work(queue);
  }();
  // Waits even after an error: a copy still under way must not land on what the CPU redoes.
  status.Update(StatusOf(*device_, device_->Wait(stream)));
  const MutexLock lock(mutex_);
  idle_streams_.push_back(stream);
  return status;
}

bool GpuBackend::Supports(const Task& task) const {
  return task.part == Part::kValues && task.values().Any(&Source::computes) &&
         gpu::ObstacleTo(task).empty();
}

absl::Status GpuBackend::Fill(const Piece& piece, uint8_t* out, Checksum* checksum) {
  return OnOwnStream([&](gpu::Queue& queue) -> absl::Status {
    gpu::KernelJob job = gpu::JobFor(piece);
    if (piece.scales != nullptr) {
      const Scales& scales = *piece.scales;
      const Range groups = GroupsOf(piece);
      job.first_group = groups.begin;
      SAMESEED_ASSIGN_OR_RETURN(
          job.groups, queue.Upload(&scales.amax[groups.begin - scales.first_group], groups.size()));
      const auto bits = format::BitCast<uint32_t>(scales.global);
      SAMESEED_ASSIGN_OR_RETURN(const uint32_t* global, queue.Upload(&bits, 1));
      SAMESEED_RETURN_IF_ERROR(queue.AddScales(piece.task->encoding(), Part::kScales, job.groups,
                                               groups.size(), global, nullptr));
      SAMESEED_RETURN_IF_ERROR(queue.Launch());
    }
    if (out != nullptr) {
      SAMESEED_ASSIGN_OR_RETURN(job.bytes, queue.Borrow<uint8_t>(piece.bytes()));
    }
    SAMESEED_RETURN_IF_ERROR(Run(queue, piece, job, checksum));
    return out == nullptr ? absl::OkStatus() : queue.Download(out, job.bytes, piece.bytes());
  });
}

absl::Status GpuBackend::FindAmax(const Piece& piece, const AmaxTable& table) {
  gpu::KernelJob job = gpu::JobFor(piece);
  const Range groups = GroupsOf(piece);
  job.action = gpu::Action::kFindAmax;
  job.first_group = groups.begin;
  std::vector<uint32_t> found(groups.size());
  SAMESEED_RETURN_IF_ERROR(OnOwnStream([&](gpu::Queue& queue) -> absl::Status {
    SAMESEED_ASSIGN_OR_RETURN(job.groups, queue.Zeros<uint32_t>(found.size()));
    SAMESEED_RETURN_IF_ERROR(Run(queue, piece, job, nullptr));
    return queue.Download(found.data(), job.groups, found.size() * sizeof(uint32_t));
  }));
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] != 0)
      table.Raise(groups.begin + i, found[i]);  // Others may be another thread's alone.
  }
  return absl::OkStatus();
}

}  // namespace sameseed
