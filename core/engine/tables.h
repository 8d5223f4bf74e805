// Works out the tables of some tasks' sources as their pieces come to need them.
#ifndef SAMESEED_CORE_ENGINE_TABLES_H_
#define SAMESEED_CORE_ENGINE_TABLES_H_

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "core/engine/dispatcher.h"
#include "core/engine/parallel.h"
#include "core/plan/table_schedule.h"

namespace sameseed {

class Gathering;

// A table, and the work of making it. It may be read once it is done.
class TableMaker : public Table {
 public:
  virtual bool done() const = 0;

  // Does the next part of the work, so that a caller can stop or take turns in between.
  virtual absl::Status Step(CpuBackend& cpu, ThreadTeam& team) = 0;
};

// Not thread-safe. The tasks must outlive it.
class Tables {
 public:
  // With `keep_all`, no table is dropped before its last task has ended.
  explicit Tables(absl::Span<const Task> tasks, bool keep_all = false);
  ~Tables();

  // The most memory that the tasks' tables and gathered values take.
  static uint64_t MemoryNeeded(absl::Span<const Task> tasks);

  // Goes on from the first task to a later one, and drops the tables that have served their last.
  void MoveTo(size_t task);

  // Gives a piece of the current task's values, or of their whole groups, what it reads, and may
  // shorten the piece. Returns false if something is not done, in which case Step must be called
  // before trying again.
  bool Supply(Piece& piece);

  absl::Status Step(CpuBackend& cpu, ThreadTeam& team);

  // The table of one of the current task's sources, which may not be done.
  std::shared_ptr<TableMaker> Of(const Source& source);

  // The same, but null unless the task reads that source and the source needs a table.
  const Table* Find(const Source& source);

 private:
  // Drops the tables that are last read before this task, or in it before this flat index.
  void DropBefore(size_t task, uint64_t index);

  const TableSchedule schedule_;
  const bool keep_all_;
  size_t task_ = 0;
  // By their last task, their end and their entry, and so in the order that they can be dropped in.
  std::map<std::tuple<size_t, uint64_t, size_t>, std::shared_ptr<TableMaker>> made_;
  uint64_t made_bytes_ = 0;
  std::vector<std::shared_ptr<TableMaker>> unfinished_;
  std::unique_ptr<Gathering> gathering_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_TABLES_H_
