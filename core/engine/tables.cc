#include "core/engine/tables.h"

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/engine/gathering.h"
#include "core/engine/norms.h"
#include "core/engine/orthogonal.h"

namespace sameseed {
namespace {

// A scaled tensor is read twice, so a task's tables stay until it ends unless they take this much.
constexpr uint64_t kMostBytesInATask = 64 << 20;

}  // namespace

Tables::Tables(absl::Span<const Task> tasks, bool keep_all)
    : schedule_(TableSchedule::Of(tasks)), keep_all_(keep_all) {}

Tables::~Tables() = default;

uint64_t Tables::MemoryNeeded(absl::Span<const Task> tasks) {
  const TableSchedule schedule = TableSchedule::Of(tasks);
  uint64_t for_tasks = 0;
  uint64_t for_inputs = 0;
  for (const Task& task : tasks)
    for_tasks = std::max(for_tasks, Gathering::MemoryNeeded(task.values()));
  for (const TableSchedule::Entry& entry : schedule.entries)
    for_inputs = std::max(for_inputs, Gathering::MemoryNeeded(*entry.source->input));
  return SaturatingAdd(schedule.PeakBytes(), for_tasks + for_inputs);
}

void Tables::MoveTo(size_t task) {
  task_ = task;
  gathering_ = nullptr;
  DropBefore(task, 0);
}

void Tables::DropBefore(size_t task, uint64_t index) {
  while (!made_.empty() && made_.begin()->first < std::tuple(task, index, SIZE_MAX)) {
    made_bytes_ -= schedule_.entries[std::get<2>(made_.begin()->first)].Bytes();
    made_.erase(made_.begin());
  }
}

std::shared_ptr<TableMaker> Tables::Of(const Source& source) {
  const size_t index = schedule_.entry_of.at({task_, source.input.get()});
  const TableSchedule::Entry& entry = schedule_.entries[index];
  std::shared_ptr<TableMaker>& table = made_[{entry.last_task, entry.end, index}];
  if (table != nullptr) return table;
  made_bytes_ += entry.Bytes();
  if (source.Is<init::Orthogonal>()) return table = std::make_shared<OrthogonalMatrix>(entry);
  return table = std::make_shared<NormTable>(entry);
}

const Table* Tables::Find(const Source& source) {
  return schedule_.entry_of.contains({task_, source.input.get()}) ? Of(source).get() : nullptr;
}

bool Tables::Supply(Piece& piece) {
  const Task& task = *piece.task;
  const Values& values = task.values();
  if (task.part != Part::kValues || (values.patch_count() == 1 && !values.has_tables()))
    return true;
  if (!unfinished_.empty() || (gathering_ != nullptr && !gathering_->done())) return false;
  if (gathering_ != nullptr && gathering_->Supply(piece)) return true;
  if (!keep_all_ && made_bytes_ > kMostBytesInATask)
    DropBefore(task_, Runs(values.shape(), task.slice).GlobalOf(task.Unpacked(piece.range).begin));
  gathering_ = Gathering::IfNeeded(piece);
  if (gathering_ != nullptr) return false;
  if (!values.has_tables()) return true;
  for (const Patch& patch : piece.patches()) {
    const Source& source = values.sources()[patch.source];
    if (!source.needs_table()) continue;
    std::shared_ptr<TableMaker> table = Of(source);
    if (piece.tables.emplace(patch.source, table).second && !table->done())
      unfinished_.push_back(std::move(table));
  }
  std::ranges::reverse(unfinished_);
  return unfinished_.empty();
}

absl::Status Tables::Step(CpuBackend& cpu, ThreadTeam& team) {
  if (unfinished_.empty()) return gathering_->Step(cpu, team, *this);
  // Two sources that differ only in their steps have one table, which is then here twice.
  if (!unfinished_.back()->done()) SAMESEED_RETURN_IF_ERROR(unfinished_.back()->Step(cpu, team));
  if (unfinished_.back()->done()) unfinished_.pop_back();
  return absl::OkStatus();
}

}  // namespace sameseed
