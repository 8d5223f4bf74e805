#include "core/backend/gpu/shipment.h"

#include "core/backend/gpu/cutting.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed::gpu {
namespace {

// What comes back from the jobs of one piece.
struct alignas(16) Outcome {
  Sums sums;
  uint32_t failed;
};

// Uploads the amaxes of the scaled pieces, has the GPU turn them into factors, and points each
// piece's job at its own.
absl::Status AddFactors(absl::Span<const Order> orders, absl::Span<KernelJob> jobs, Queue& queue) {
  std::vector<uint32_t> words;  // For each scaled piece, its global scale and then its amaxes.
  for (const Order& order : orders) {
    const Scales* scales = order.piece->scales.get();
    if (scales == nullptr) continue;
    const Range groups = GroupsOf(*order.piece);
    const uint32_t* first = &scales->amax[groups.begin - scales->first_group];
    words.push_back(format::BitCast<uint32_t>(scales->global));
    words.insert(words.end(), first, first + groups.size());
  }
  if (words.empty()) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(uint32_t * global, queue.Upload(words.data(), words.size()));
  for (size_t i = 0; i < orders.size(); ++i) {
    const Piece& piece = *orders[i].piece;
    if (piece.scales == nullptr) continue;
    const Range groups = GroupsOf(piece);
    jobs[i].first_group = groups.begin;
    jobs[i].groups = global + 1;
    SAMESEED_RETURN_IF_ERROR(queue.AddScales(piece.task->encoding(), Part::kScales, global + 1,
                                             groups.size(), global, nullptr));
    global += 1 + groups.size();
  }
  return queue.Launch();
}

}  // namespace

absl::Status Shipment::Start(absl::Span<const Order> orders, bool with_checksums, Queue& queue) {
  const uint64_t outcome_bytes = orders.size() * sizeof(Outcome);
  uint64_t size = outcome_bytes;
  std::vector<KernelJob> jobs;
  for (const Order& order : orders) {
    jobs.push_back(JobFor(*order.piece));
    offsets_.push_back(size);
    if (order.with_bytes) size += CeilDivide(order.piece->bytes(), 16) * 16;
  }
  SAMESEED_ASSIGN_OR_RETURN(arrived_, queue.Pinned(size));
  SAMESEED_ASSIGN_OR_RETURN(uint8_t* const made, queue.Borrow<uint8_t>(size));
  SAMESEED_RETURN_IF_ERROR(StatusOf(device_, device_.Zero(made, outcome_bytes, stream_.get())));
  SAMESEED_RETURN_IF_ERROR(AddFactors(orders, absl::MakeSpan(jobs), queue));
  for (size_t i = 0; i < orders.size(); ++i) {
    Outcome* const outcome = reinterpret_cast<Outcome*>(made) + i;
    jobs[i].failed = &outcome->failed;
    if (with_checksums) jobs[i].sums = &outcome->sums;
    if (orders[i].with_bytes) jobs[i].bytes = made + offsets_[i];
    SAMESEED_RETURN_IF_ERROR(queue.AddMaking(*orders[i].piece, jobs[i]));
  }
  return queue.CopyOut(arrived_->bytes, made, size);
}

absl::Status Shipment::Collect(size_t index, const Piece& piece, uint8_t* out, Checksum* checksum) {
  {
    const MutexLock lock(mutex_);
    if (!waited_) waited_ = StatusOf(device_, device_.Wait(stream_.get()));
    SAMESEED_RETURN_IF_ERROR(*waited_);
  }
  const Outcome& outcome = reinterpret_cast<const Outcome*>(arrived_->bytes)[index];
  if (outcome.failed != 0) return StepFailed();
  if (checksum != nullptr) *checksum = ChecksumOf(piece, outcome.sums);
  if (out != nullptr) std::memcpy(out, arrived_->bytes + offsets_[index], piece.bytes());
  return absl::OkStatus();
}

}  // namespace sameseed::gpu
