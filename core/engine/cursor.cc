#include "core/engine/cursor.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/engine/pieces.h"

namespace sameseed {
namespace {

constexpr size_t kMaxItems = 512;

bool NeedsMatrix(const Task& task) {
  return task.plan->Is<init::Orthogonal>() && task.range.size() > 0 &&
         Elements(task.plan->shape) > 0;
}

}  // namespace

absl::Status Batch::Compute(Dispatcher& dispatcher, uint8_t* buffer, Sink* sink,
                            bool with_checksums) {
  for (Item& item : items) {
    if (item.piece.range.size() == 0) continue;
    uint8_t* out = sink != nullptr ? sink->Address(item.task) + item.offset() : buffer;
    SAMESEED_RETURN_IF_ERROR(
        dispatcher.Fill(item.piece, out, with_checksums ? &item.checksum : nullptr));
    if (buffer != nullptr) buffer += item.piece.bytes();
    // A batch may now wait long for a slow reader, and should not keep these alive.
    item.piece.dense = nullptr;
    item.piece.scales = nullptr;
  }
  return absl::OkStatus();
}

absl::Status Batch::WriteTo(Sink& sink, const uint8_t* buffer) const {
  for (const Item& item : items) {
    const size_t size = item.piece.bytes();
    if (size > 0) SAMESEED_RETURN_IF_ERROR(sink.Write(item.task, item.offset(), {buffer, size}));
    buffer += size;
  }
  return absl::OkStatus();
}

void Batch::AddTo(absl::Span<Checksum> checksums) const {
  for (const Item& item : items) {
    checksums[item.task].Add(item.checksum,
                             item.piece.task->bytes() - item.offset() - item.piece.bytes());
  }
}

Cursor::Cursor(absl::Span<const Task> tasks, Dispatcher& dispatcher, ThreadTeam& team,
               Options options)
    : tasks_(tasks),
      dispatcher_(dispatcher),
      team_(team),
      options_(options),
      position_(tasks.empty() ? 0 : tasks[0].range.begin) {}

uint64_t Cursor::MemoryNeeded(absl::Span<const Task> tasks) {
  uint64_t most = 0;
  for (const Task& task : tasks) {
    const uint64_t matrix = NeedsMatrix(task) ? OrthogonalMatrix(*task.plan).memory_needed() : 0;
    const bool scaled = task.plan->scaling != Scaling::kNone;
    most = std::max(most, matrix + (scaled ? ScaleWindow::MemoryNeeded(task) : 0));
  }
  return most;
}

absl::StatusOr<Batch> Cursor::Next() {
  const auto wants_bytes = [this] {
    return options_.with_bytes &&
           (task_ > 0 || position_ - tasks_[0].range.begin >= options_.skipped_elements);
  };
  Batch batch;
  if (done()) return batch;
  batch.with_bytes = wants_bytes();
  if (!Ready()) SAMESEED_RETURN_IF_ERROR(Prepare());
  uint64_t work = 0;
  while (!done() && batch.items.size() < kMaxItems && wants_bytes() == batch.with_bytes &&
         Ready()) {
    Piece piece = Cut(batch.with_bytes);
    work += piece.range.size() * (piece.task->plan->steps.empty() ? 1 : 64);
    const bool overfull = work > format::kChunkElements ||
                          (batch.with_bytes && batch.bytes + piece.bytes() > options_.max_bytes);
    if (overfull && !batch.items.empty()) break;
    batch.bytes += piece.bytes();
    batch.items.push_back({task_, std::move(piece), {}});
    MoveOn(batch.items.back().piece.range.end);
  }
  return batch;
}

// Starts what the next piece needs, and says whether all of that is finished.
bool Cursor::Ready() {
  const Task& task = tasks_[task_];
  if (task.range.size() == 0) return true;
  if (NeedsMatrix(task) && matrix_ == nullptr) {
    matrix_ = std::make_shared<OrthogonalMatrix>(*task.plan);
  }
  if (task.plan->scaling != Scaling::kNone) {
    const Range covered = window_ ? window_->Covers(task) : Range();
    if (position_ < covered.begin || position_ >= covered.end) window_.emplace(task, position_);
  }
  return (matrix_ == nullptr || matrix_->done()) && (!window_ || window_->done());
}

absl::Status Cursor::Prepare() {
  if (matrix_ != nullptr && !matrix_->done()) return matrix_->Step(dispatcher_.cpu(), team_);
  return window_ ? window_->Step(dispatcher_, team_, matrix_) : absl::OkStatus();
}

Piece Cursor::Cut(bool with_bytes) const {
  const Task& task = tasks_[task_];
  Range range = {position_, task.range.end};
  if (options_.with_bytes && !with_bytes) range.end = task.range.begin + options_.skipped_elements;
  const bool scaled = window_ && window_->done() && range.size() > 0;
  if (scaled) range.end = std::min(range.end, window_->Covers(task).end);
  uint64_t limit =
      options_.piece_limit != 0 ? options_.piece_limit : dispatcher_.PieceLimit(task, with_bytes);
  if (with_bytes) limit = std::min(limit, options_.max_bytes / Info(task.region.dtype).size);
  Piece piece = NextPiece(task, range, limit);
  piece.dense = matrix_;
  if (scaled) piece.scales = window_->scales();
  return piece;
}

void Cursor::MoveOn(uint64_t position) {
  position_ = position;
  if (position_ < tasks_[task_].range.end) return;
  ++task_;
  if (done() || !SharesPreparation(tasks_[task_ - 1], tasks_[task_])) {
    matrix_ = nullptr;
    window_.reset();
  }
  if (!done()) position_ = tasks_[task_].range.begin;
}

}  // namespace sameseed
