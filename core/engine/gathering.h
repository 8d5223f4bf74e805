// Makes a long stretch of a task's values beforehand, patch by patch, for pieces to copy from.
//
// A piece visits every patch that it meets. Where thousands of patches interleave, as the columns
// of a stack do, each visit would yield a few elements, and the cost would grow with the square of
// the patches. So the stretch is as long as it takes for each visit to be worth its while.
// Normalized values are made here too, since they are first made as the tensor has them, and then
// scaled.
#ifndef SAMESEED_CORE_ENGINE_GATHERING_H_
#define SAMESEED_CORE_ENGINE_GATHERING_H_

#include <memory>
#include <vector>

#include "core/backend/cpu/tile_reader.h"
#include "core/engine/tables.h"

namespace sameseed {

// Not thread-safe. The task's plan must outlive it.
class Gathering {
 public:
  // One that starts where the piece does. Null if the piece, which this may shorten, can do
  // without.
  static std::unique_ptr<Gathering> IfNeeded(Piece& piece);

  // The most memory that gathering any slice of these values takes.
  static uint64_t MemoryNeeded(const Values& values);

  // `range` counts values within the task's slice.
  Gathering(const Task& task, Range range);

  bool done() const { return cuts_.empty() && chores_.empty() && scalings_.empty(); }

  // Does the next part of the work, which may be a part of one of the task's tables.
  absl::Status Step(CpuBackend& cpu, ThreadTeam& team, Tables& tables);

  // Once done, gives a piece its values, and shortens it to those that are here. Returns false if
  // the piece does not start among them.
  bool Supply(Piece& piece) const;

 private:
  // Some patches that have yet to be composed with a map to the slice. They are the task's own, or
  // else those that a normalized source is made from.
  struct Cuts {
    const Source* normalized;
    IndexMap to_slice;
    std::vector<uint32_t> positions;
  };

  // Some values to write, or for a normalized source, to scale once they are written.
  struct Chore {
    Reading reading;
    IndexMap map;
  };

  void AddCuts(const Source* normalized, IndexMap to_slice);
  void CutNext(Tables& tables);
  void Expand(Chore chore);
  absl::Status Do(const CpuKernels& kernels, const Chore& chore) const;

  const Plan& plan_;
  const Slice slice_;
  const std::shared_ptr<GatheredValues> values_;
  std::vector<Cuts> cuts_;
  std::vector<Chore> chores_;
  std::vector<Chore> scalings_;
  bool is_scaling_ = false;
  std::vector<std::shared_ptr<TableMaker>> tables_;  // Those that the chores read.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_GATHERING_H_
