// Which tables a list of tasks needs, how much of each, and for how long. Tasks that read the same
// source, as the slices of one orthogonal matrix do, share one table. The engine follows this
// schedule, and the estimates of work and memory are made from it.
#ifndef SAMESEED_CORE_PLAN_TABLE_SCHEDULE_H_
#define SAMESEED_CORE_PLAN_TABLE_SCHEDULE_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/spec/task.h"

namespace sameseed {

struct TableSchedule {
  struct Entry {
    // For norms, the task that generates the rows that are wanted.
    Task InputTask() const;

    // The table's own memory, without that of any tables that its input needs.
    uint64_t Bytes() const;

    const Plan* plan;  // That of the first task to read it.
    const Source* source;
    // The rows of the input whose norms are wanted, or the first columns of the tall matrix that an
    // orthogonal source is or is the transpose of.
    Range wanted;
    size_t last_task;
    uint64_t end;  // The flat index, in the last task's tensor, from which the table is not read.
    size_t first_task;
  };

  // The tasks must outlive the schedule. Once any Allowance is spent, the schedule is cut short.
  static TableSchedule Of(absl::Span<const Task> tasks);

  // The most that the tables take at any one time.
  uint64_t PeakBytes() const;

  std::vector<Entry> entries;
  // By a task's index and a source's input. The parts of a scaled tensor all go by the first's
  // index.
  absl::flat_hash_map<std::pair<size_t, const Values*>, size_t> entry_of;
};

// Whether a task needs nothing but what the task before it has prepared.
bool IsPreparedBefore(absl::Span<const Task> tasks, size_t index);

// Values::PatchesIn, for estimates. It is empty once any Allowance is spent.
std::vector<Patch> CountedPatchesIn(const Values& values, const Slice& slice, Range range);

// Equal for tasks whose one scale, or global scale, comes from the same values. Otherwise null.
const void* AmaxKeyOf(const Task& task);

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_TABLE_SCHEDULE_H_
