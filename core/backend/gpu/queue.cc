#include "core/backend/gpu/queue.h"

#include <algorithm>

#include "core/backend/gpu/cutting.h"
#include "core/base/status.h"

namespace sameseed::gpu {
namespace {

// Bounds the memory of the lists, and the tiles of a launch.
constexpr size_t kMostPendingJobs = 4096;

// CUDA promises not to wait for the stream only when it copies at most this much unpinned memory.
constexpr size_t kMostBytesWithoutWaiting = 64 << 10;

}  // namespace

absl::Status StatusOf(const Device& device, const Error& error) {
  if (error.empty()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(device.name(), ": ", error));
}

Queue::Queue(Device& device, const Tables* tables, Stream stream)
    : device_(device), tables_(tables), stream_(stream) {}

Queue::~Queue() {
  for (void* address : borrowed_) device_.GiveBack(address, stream_);
}

absl::StatusOr<void*> Queue::BorrowBytes(size_t size) {
  void* address = nullptr;
  SAMESEED_RETURN_IF_ERROR(
      StatusOf(device_, device_.Borrow(std::max<size_t>(size, 1), &address, stream_)));
  return borrowed_.emplace_back(address);
}

absl::StatusOr<void*> Queue::ZeroBytes(size_t size) {
  SAMESEED_ASSIGN_OR_RETURN(void* address, BorrowBytes(size));
  SAMESEED_RETURN_IF_ERROR(StatusOf(device_, device_.Zero(address, size, stream_)));
  return address;
}

absl::StatusOr<void*> Queue::UploadBytes(const void* from, size_t size) {
  SAMESEED_ASSIGN_OR_RETURN(void* address, BorrowBytes(size));
  SAMESEED_RETURN_IF_ERROR(CopyIn(address, from, size));
  return address;
}

absl::Status Queue::CopyIn(void* to, const void* from, size_t size) {
  for (size_t done = 0; done < size; done += kMostBytesWithoutWaiting) {
    SAMESEED_RETURN_IF_ERROR(StatusOf(
        device_,
        device_.Copy(static_cast<uint8_t*>(to) + done, static_cast<const uint8_t*>(from) + done,
                     std::min(kMostBytesWithoutWaiting, size - done), stream_)));
  }
  return absl::OkStatus();
}

absl::Status Queue::Download(void* to, const void* from, size_t size) {
  SAMESEED_RETURN_IF_ERROR(Launch());
  SAMESEED_RETURN_IF_ERROR(StatusOf(device_, device_.Copy(to, from, size, stream_)));
  return StatusOf(device_, device_.Wait(stream_));
}

absl::StatusOr<const format::Instruction*> Queue::StepsOf(const Plan& plan) {
  const format::Instruction*& uploaded = steps_[plan.steps.begin()];
  if (uploaded == nullptr) {
    format::Program all;
    for (const format::Program& step : plan.steps) all.insert(all.end(), step.begin(), step.end());
    SAMESEED_ASSIGN_OR_RETURN(uploaded, Upload(all.data(), all.size()));
  }
  return uploaded;
}

absl::Status Queue::Add(const Piece& piece, Job job) {
  if (job.step_lengths[0] != 0) {
    SAMESEED_ASSIGN_OR_RETURN(job.steps, StepsOf(*piece.task->plan));
  }
  const Layout layout(piece.task->region.shape, piece.task->region.slice);
  for (Range left = piece.range; left.size() > 0;) {
    Job part = job;
    const size_t kernel = CutJob(layout, left, device_.full_shape(), part);
    SAMESEED_RETURN_IF_ERROR(Push(kernel, part));
    const uint64_t elements = part.rectangle.rows * part.rectangle.width;
    left.begin += elements;
    if (job.bytes != nullptr) job.bytes += elements * job.element_size;
  }
  return absl::OkStatus();
}

absl::Status Queue::AddScales(const format::NarrowFloat& type, uint32_t* groups, uint64_t count,
                              uint8_t* out) {
  const Job job = {.general = {count, 1},
                   .action = Action::kFinishScales,
                   .element_size = 1,
                   .narrow = type,
                   .groups = groups,
                   .bytes = out};
  return Push(GeneralKernelFor(job), job);
}

absl::Status Queue::Push(size_t kernel, const Job& job) {
  pending_[{kernel, job.sequence.seed}].push_back(job);
  return ++pending_jobs_ < kMostPendingJobs ? absl::OkStatus() : Launch();
}

absl::Status Queue::Launch() {
  pending_jobs_ = 0;
  for (auto& [key, jobs] : std::exchange(pending_, {})) {
    const auto [kernel, seed] = key;
    const uint32_t tiles = AssignTiles(kernel, device_.full_shape(), absl::MakeSpan(jobs));
    gpu::Launch launch = {.tables = tables_, .job_count = static_cast<uint32_t>(jobs.size())};
    for (uint32_t round = 0; round < format::kPhiloxRounds; ++round) {
      launch.round_keys[round][0] = format::Low(seed) + round * format::kPhiloxKeyStep0;
      launch.round_keys[round][1] = format::High(seed) + round * format::kPhiloxKeyStep1;
    }
    SAMESEED_ASSIGN_OR_RETURN(launch.jobs, Upload(jobs.data(), jobs.size()));
    SAMESEED_RETURN_IF_ERROR(StatusOf(device_, device_.Run(kernel, launch, tiles, stream_)));
    device_.GiveBack(borrowed_.back(), stream_);
    borrowed_.pop_back();
  }
  return absl::OkStatus();
}

}  // namespace sameseed::gpu
