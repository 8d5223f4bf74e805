// Works out the tables of a task's sources as its pieces come to need them.
#ifndef SAMESEED_CORE_ENGINE_TABLES_H_
#define SAMESEED_CORE_ENGINE_TABLES_H_

#include <map>
#include <memory>

#include "core/engine/dispatcher.h"
#include "core/engine/parallel.h"

namespace sameseed {

// A table, and the work of making it. It may be read once it is done.
class TableMaker : public Table {
 public:
  virtual uint64_t memory_needed() const = 0;
  virtual bool done() const = 0;

  // Does the next part of the work, so that a caller can stop or take turns in between.
  virtual absl::Status Step(CpuBackend& cpu, ThreadTeam& team) = 0;
};

// Not thread-safe. The task must outlive it.
class Tables {
 public:
  explicit Tables(const Task& task);

  // The most memory that a task's tables take.
  static uint64_t MemoryNeeded(const Task& task);

  // Gives a piece of the task's values, or of their whole groups, the tables that it reads. Returns
  // false if one is not done, in which case Step must be called before trying again.
  bool Supply(Piece& piece);

  absl::Status Step(CpuBackend& cpu, ThreadTeam& team);

 private:
  struct Use {
    std::vector<IndexMap> maps;  // From the source, to the task's reach.
    uint64_t end = 0;            // The index in the whole tensor that they stop at.
    std::shared_ptr<TableMaker> table;
  };

  const Plan& plan_;
  const Values& values_;
  std::map<uint32_t, Use> uses_;  // By the position of the source.
  std::shared_ptr<TableMaker> unfinished_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_TABLES_H_
