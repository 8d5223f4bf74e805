#include "core/engine/cursor.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/plan/arrangement.h"
#include "core/plan/work.h"

namespace sameseed {
namespace {

constexpr size_t kMaxItems = 512;

}  // namespace

Cursor::Cursor(absl::Span<const Task> tasks, Dispatcher& dispatcher, ThreadTeam& team,
               Options options)
    : tasks_(tasks),
      dispatcher_(dispatcher),
      team_(team),
      options_(options),
      position_(tasks.empty() ? 0 : tasks[0].range.begin),
      tables_(tasks),
      ahead_(dispatcher) {}

uint64_t Cursor::MemoryNeeded(absl::Span<const Task> tasks) {
  uint64_t most = 0;
  absl::flat_hash_set<const Arrangement*> searched = {nullptr};
  for (const Task& task : tasks) {
    if (!task.encoding().scaled()) continue;
    const bool searches_others = searched.insert(AmaxOf(*task.plan)).second;
    const uint64_t tables = searches_others ? Tables::MemoryNeeded({GlobalSearchOf(task)}) : 0;
    most = std::max(most, SaturatingAdd(ScaleWindow::MemoryNeeded(task), tables));
  }
  return SaturatingAdd(most, Tables::MemoryNeeded(tasks));
}

absl::StatusOr<Batch> Cursor::Next() {
  const auto cut = [this] { return CutBatch(); };
  if (ahead_.empty()) {
    Batch batch = cut();
    if (batch.items.empty() && !all_cut()) {
      SAMESEED_RETURN_IF_ERROR(Prepare());
      batch = cut();
    }
    if (!ahead_.Suits(batch)) return batch;
    ahead_.Load(std::move(batch), cut);
  }
  if (ahead_.wants_load()) ahead_.Load(cut(), cut);
  return ahead_.Take();
}

Batch Cursor::CutBatch() {
  const auto wants_bytes = [this] {
    return options_.with_bytes &&
           (task_ > 0 || position_ - tasks_[0].range.begin >= options_.skipped_elements);
  };
  Batch batch = {.with_checksums = options_.with_checksums};
  if (all_cut()) return batch;
  batch.with_bytes = wants_bytes();
  uint64_t work = 0;
  while (!all_cut() && batch.items.size() < kMaxItems && wants_bytes() == batch.with_bytes) {
    std::optional<Piece> cut = Cut(batch.with_bytes);
    if (!cut) break;
    Piece& piece = *cut;
    work +=
        piece.range.size() * ElementCost(*piece.task) +
        kWorkOfAPatch * std::min<uint64_t>(piece.task->values().patch_count(), piece.range.size());
    const bool overfull = work > format::kChunkElements ||
                          (batch.with_bytes && batch.bytes + piece.bytes() > options_.max_bytes);
    if (overfull && !batch.items.empty()) break;
    batch.bytes += piece.bytes();
    batch.items.push_back({task_, std::move(piece), {}});
    MoveOn(batch.items.back().piece.range.end);
  }
  return batch;
}

absl::Status Cursor::Prepare() {
  if (!window_ || window_->done()) return tables_.Step(dispatcher_.cpu(), team_);
  SAMESEED_RETURN_IF_ERROR(window_->Step(dispatcher_, team_, tables_));
  const void* key = AmaxKeyOf(tasks_[task_]);
  if (key != nullptr && window_->done()) whole_amaxes_[key] = window_->whole_amax();
  return absl::OkStatus();
}

std::optional<Piece> Cursor::Cut(bool with_bytes) {
  const Task& task = tasks_[task_];
  Range range = {position_, task.range.end};
  if (task.range.size() == 0) return Piece{&task, range};
  if (options_.with_bytes && !with_bytes) range.end = task.range.begin + options_.skipped_elements;
  if (task.encoding().scaled()) {
    const Range covered = window_ ? window_->Covers(task) : Range();
    if (position_ < covered.begin || position_ >= covered.end) {
      const auto known = whole_amaxes_.find(AmaxKeyOf(task));
      window_.emplace(task, position_,
                      known != whole_amaxes_.end() ? std::optional(known->second) : std::nullopt);
    }
    if (!window_->done()) return std::nullopt;
    range.end = std::min(range.end, window_->Covers(task).end);
  }
  uint64_t limit = dispatcher_.PieceLimit(task, with_bytes);
  if (with_bytes) limit = std::min(limit, ElementsIn(task.region.dtype, options_.max_bytes));
  Piece piece = Piece::First(task, range, limit);
  if (!tables_.Supply(piece)) return std::nullopt;
  if (window_) piece.scales = window_->scales();
  return piece;
}

void Cursor::MoveOn(uint64_t position) {
  position_ = position;
  if (position_ < tasks_[task_].range.end) return;
  ++task_;
  if (all_cut() || !IsPreparedBefore(tasks_, task_)) {
    tables_.MoveTo(task_);
    window_.reset();
  }
  if (!all_cut()) position_ = tasks_[task_].range.begin;
}

}  // namespace sameseed
