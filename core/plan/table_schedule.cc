#include "core/plan/table_schedule.h"

#include <algorithm>
#include <map>

#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/index/runs.h"
#include "core/plan/arrangement.h"

namespace sameseed {
namespace {

// Once this much memory has gone into tables, those that are not in use are not kept for later.
constexpr uint64_t kMostBytesKept = 256 << 20;

Range Hull(Range a, Range b) { return {std::min(a.begin, b.begin), std::max(a.end, b.end)}; }

Range WantedBy(const IndexMap& map, const Source& source) {
  const uint64_t row_size = source.input->shape()[1];
  const Range hull = map.SourceHull();
  if (source.Is<Source::RowNorms>()) return hull;
  const Range rows = {hull.begin / row_size, CeilDivide(hull.end, row_size)};
  if (!source.Is<init::Orthogonal>()) return rows;
  // A column of the tall matrix needs all those before it.
  if (source.shape[0] < row_size) return {0, rows.end};
  uint64_t last = map.source % row_size;
  for (const IndexMap::Axis& axis : map.axes)
    last += (axis.size - 1) * (axis.source_stride % row_size);
  return {0, std::min(last + 1, row_size)};
}

// One entry for each table that the task reads, as if there were no other tasks.
std::vector<TableSchedule::Entry> EntriesOf(const Task& task, size_t index) {
  if (task.range.size() == 0) return {};
  const bool reads_all = task.encoding().has_global_scale() && AmaxOf(*task.plan) == nullptr;
  const Slice reach = reads_all ? Whole(task.plan->shape()) : task.reach();
  const Range range = task.encoding().scaled() ? Range{0, Elements(reach)} : task.range;
  const Runs runs(task.plan->shape(), reach);
  std::vector<TableSchedule::Entry> entries;
  absl::flat_hash_map<const Values*, size_t> positions;
  for (const Patch& patch : CountedPatchesIn(task.values(), reach, range)) {
    const Source& source = task.values().sources()[patch.source];
    if (!source.needs_table()) continue;
    const Range wanted = WantedBy(patch.map, source);
    const auto [position, fresh] = positions.emplace(source.input.get(), entries.size());
    if (fresh) entries.push_back({task.plan.get(), &source, wanted, index, 0, index});
    TableSchedule::Entry& entry = entries[position->second];
    entry.wanted = Hull(entry.wanted, wanted);
    entry.end = std::max(entry.end, runs.GlobalOf(patch.map.TargetHull().end - 1) + 1);
  }
  return entries;
}

// Rows that lie far apart are quicker to make apart, unless making any row takes a table too.
bool IsWorthSharing(const TableSchedule::Entry& earlier, const TableSchedule::Entry& later) {
  return Hull(earlier.wanted, later.wanted).size() <=
             earlier.wanted.size() + 2 * later.wanted.size() ||
         later.source->input->has_tables();
}

}  // namespace

Task TableSchedule::Entry::InputTask() const {
  const Shape& shape = source->input->shape();
  Task task = TaskOf(std::make_shared<Plan>(plan->OfInput(*source)), Whole(shape));
  task.range = {wanted.begin * shape[1], wanted.end * shape[1]};
  return task;
}

uint64_t TableSchedule::Entry::Bytes() const {
  constexpr uint64_t kOverhead = 2048;
  if (!source->Is<init::Orthogonal>()) return kOverhead + wanted.size() * sizeof(double);
  constexpr uint64_t kPanel = 32;  // The columns are padded to whole panels, and one more.
  const Shape& shape = source->input->shape();
  return kOverhead + std::max(shape[0], shape[1]) *
                         (wanted.end + 2 * std::min(wanted.end, kPanel)) * sizeof(float);
}

TableSchedule TableSchedule::Of(absl::Span<const Task> tasks) {
  TableSchedule schedule;
  absl::flat_hash_map<const Values*, size_t> kept;
  uint64_t kept_bytes = 0;
  for (size_t index = 0; index < tasks.size(); ++index) {
    if (!tasks[index].values().has_tables() || IsPreparedBefore(tasks, index)) continue;
    const std::vector<Entry> own = EntriesOf(tasks[index], index);
    const auto is_new = [&](const Entry& entry) {
      return !kept.contains(entry.source->input.get());
    };
    if (kept_bytes > kMostBytesKept && std::ranges::any_of(own, is_new)) {
      kept.clear();
      kept_bytes = 0;
    }
    for (const Entry& entry : own) {
      const Values* input = entry.source->input.get();
      const auto [position, fresh] = kept.emplace(input, 0);
      if (fresh || !IsWorthSharing(schedule.entries[position->second], entry)) {
        position->second = schedule.entries.size();
        schedule.entries.push_back(entry);
      } else {
        kept_bytes -= schedule.entries[position->second].Bytes();
      }
      Entry& shared = schedule.entries[position->second];
      shared.wanted = Hull(shared.wanted, entry.wanted);
      shared.last_task = index;
      shared.end = entry.end;
      kept_bytes += shared.Bytes();
      schedule.entry_of[{index, input}] = position->second;
    }
  }
  return schedule;
}

uint64_t TableSchedule::PeakBytes() const {
  std::map<size_t, __int128> changes;  // By task.
  for (const Entry& entry : entries) {
    uint64_t bytes = entry.Bytes();
    if (entry.source->input->has_tables())
      bytes = SaturatingAdd(bytes, Of({entry.InputTask()}).PeakBytes());
    changes[entry.first_task] += bytes;
    changes[entry.last_task + 1] -= bytes;
  }
  __int128 held = 0;
  __int128 peak = 0;
  for (const auto& [task, change] : changes) peak = std::max(peak, held += change);
  return static_cast<uint64_t>(std::min<__int128>(peak, UINT64_MAX));
}

bool IsPreparedBefore(absl::Span<const Task> tasks, size_t index) {
  return index > 0 && SharesPreparation(tasks[index - 1], tasks[index]) &&
         tasks[index - 1].range.size() > 0;
}

std::vector<Patch> CountedPatchesIn(const Values& values, const Slice& slice, Range range) {
  if (!Allowance::Charge(0).ok()) return {};
  std::vector<Patch> patches = values.PatchesIn(slice, range);
  // The memory is soon free again. This bounds the time, for tensors that share one long list.
  Allowance::Charge(8 * patches.size()).IgnoreError();
  return patches;
}

const void* AmaxKeyOf(const Task& task) {
  if (const Arrangement* others = AmaxOf(*task.plan)) return others;
  const Encoding encoding = task.encoding();
  const bool one_group = encoding.scaled() && Info(encoding.scaling).groups == ScalingInfo::kTensor;
  return encoding.has_global_scale() || one_group ? task.plan.get() : nullptr;
}

}  // namespace sameseed
