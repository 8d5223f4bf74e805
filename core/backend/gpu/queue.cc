#include "core/backend/gpu/queue.h"

#include <algorithm>

#include "core/backend/gpu/cutting.h"
#include "core/base/status.h"

namespace sameseed::gpu {
namespace {

// Bounds the memory of the lists, and the tiles of a launch.
constexpr size_t kMostPendingJobs = 4096;

}  // namespace

Queue::Queue(Device& device, PinnedPool& pinned, const Tables* tables, Stream stream)
    : device_(device), pinned_(pinned), tables_(tables), stream_(stream) {}

Queue::~Queue() {
  for (void* address : borrowed_) device_.GiveBack(address, stream_);
}

absl::StatusOr<void*> Queue::BorrowBytes(size_t size) {
  void* address = nullptr;
  SAMESEED_RETURN_IF_ERROR(
      StatusOf(device_, device_.Borrow(std::max<size_t>(size, 1), &address, stream_)));
  return borrowed_.emplace_back(address);
}

void Queue::GiveBack(void* address) {
  borrowed_.erase(std::find(borrowed_.rbegin(), borrowed_.rend(), address).base() - 1);
  device_.GiveBack(address, stream_);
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
  for (size_t done = 0, length = 0; done < size; done += length) {
    length = std::min(size - done, PinnedPool::kMedium);
    if (staging_ == nullptr || staging_->size - staged_ < length) {
      staging_ = nullptr;
      SAMESEED_ASSIGN_OR_RETURN(staging_, pinned_.Lend(length, stream_));
      staged_ = 0;
    }
    uint8_t* const pinned = staging_->bytes + std::exchange(staged_, staged_ + length);
    std::memcpy(pinned, static_cast<const uint8_t*>(from) + done, length);
    SAMESEED_RETURN_IF_ERROR(
        StatusOf(device_, device_.Copy(static_cast<uint8_t*>(to) + done, pinned, length, stream_)));
  }
  return absl::OkStatus();
}

absl::Status Queue::CopyOut(uint8_t* pinned, const void* from, size_t size) {
  SAMESEED_RETURN_IF_ERROR(Launch());
  return StatusOf(device_, device_.Copy(pinned, from, size, stream_));
}

absl::Status Queue::Download(void* to, const void* from, size_t size) {
  SAMESEED_ASSIGN_OR_RETURN(const PinnedPool::Loan pinned,
                            Pinned(std::min(size, PinnedPool::kLarge)));
  for (size_t done = 0; done < size; done += pinned->size) {
    const size_t length = std::min(size - done, pinned->size);
    SAMESEED_RETURN_IF_ERROR(
        CopyOut(pinned->bytes, static_cast<const uint8_t*>(from) + done, length));
    SAMESEED_RETURN_IF_ERROR(Wait());
    std::memcpy(static_cast<uint8_t*>(to) + done, pinned->bytes, length);
  }
  return absl::OkStatus();
}

absl::StatusOr<const format::Instruction*> Queue::StepsOf(const Source& source) {
  const format::Instruction*& uploaded = steps_[source.steps.begin()];
  if (uploaded == nullptr) {
    format::Program all;
    for (const format::Program& step : source.steps)
      all.insert(all.end(), step.begin(), step.end());
    SAMESEED_ASSIGN_OR_RETURN(uploaded, Upload(all.data(), all.size()));
  }
  return uploaded;
}

absl::Status Queue::AddMaking(const Piece& piece, const KernelJob& job) {
  for (const Patch& patch : piece.patches()) {
    KernelJob making = job;
    SetSource(*piece.task, patch, making);
    if (making.step_lengths[0] != 0) {
      SAMESEED_ASSIGN_OR_RETURN(making.steps,
                                StepsOf(piece.task->values().sources()[patch.source]));
    }
    SAMESEED_RETURN_IF_ERROR(AddMap(piece, patch.map, making));
  }
  return absl::OkStatus();
}

absl::Status Queue::AddReading(const Piece& piece, const KernelJob& job) {
  return piece.range.size() == 0 ? absl::OkStatus()
                                 : AddMap(piece, IndexMap::Identity(piece.range), job);
}

absl::Status Queue::AddMap(const Piece& piece, IndexMap map, const KernelJob& job) {
  if (!map.contiguous()) {
    const IndexMap::Axis outer = map.axes.front();
    map.axes.erase(map.axes.begin());
    for (uint64_t i = 0; i < outer.size; ++i) {
      SAMESEED_RETURN_IF_ERROR(AddMap(piece, map, job));
      map.source += outer.source_stride;
      map.target += outer.target_stride;
    }
    return absl::OkStatus();
  }
  const Task& task = *piece.task;
  const IndexMap slice = job.paired ? IndexMap::OfSlice(task.plan->shape(), task.slice)
                                    : IndexMap::OfSlice(task.region.shape, task.region.slice);
  if (job.input >= Input::kPattern) map = IndexMap::Identity(map.TargetHull());
  for (Range left = map.TargetHull(); left.size() > 0;) {
    KernelJob cut = job;
    if (job.bytes != nullptr)
      cut.bytes += job.BytesOf(left.begin) - task.BytesOf(piece.range.begin);
    const size_t kernel = CutJob(slice, map, left, device_.full_shape(), cut);
    if (job.paired && cut.rectangle.width % 2 != 0)
      return absl::InternalError("a GPU job splits a byte");
    SAMESEED_RETURN_IF_ERROR(Push(kernel, cut));
    left.begin += cut.rectangle.rows * cut.rectangle.width;
  }
  return absl::OkStatus();
}

absl::Status Queue::AddScales(Encoding encoding, Part part, uint32_t* groups, uint64_t count,
                              const uint32_t* global, uint8_t* out) {
  const ScalingInfo& scaling = Info(encoding.scaling);
  const KernelJob job = {
      .general = {count, 1},
      .action = part == Part::kScales ? Action::kFinishScales : Action::kFinishGlobal,
      .element_size = part == Part::kScales ? Info(scaling.dtype).bits / 8 : 4,
      .rule = scaling.rule,
      .narrow = *Info(encoding.dtype).narrow,
      .groups = groups,
      .global = global,
      .bytes = out};
  return Push(GeneralKernelFor(job), job);
}

absl::Status Queue::Push(size_t kernel, const KernelJob& job) {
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
    GiveBack(borrowed_.back());
  }
  return absl::OkStatus();
}

}  // namespace sameseed::gpu
