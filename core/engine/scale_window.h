// The scales of a bounded stretch of a scaled task, so that memory does not grow with the tensor.
#ifndef SAMESEED_CORE_ENGINE_SCALE_WINDOW_H_
#define SAMESEED_CORE_ENGINE_SCALE_WINDOW_H_

#include <atomic>
#include <memory>
#include <vector>

#include "core/engine/dispatcher.h"
#include "core/engine/parallel.h"
#include "core/engine/tables.h"

namespace sameseed {

// A window is a number of whole bands: rows of groups, whose elements are consecutive in a slice.
class ScaleWindow {
 public:
  // The window that holds element `position` of the task.
  ScaleWindow(const Task& task, uint64_t position);

  // The most memory that a window of this task takes.
  static uint64_t MemoryNeeded(const Task& task);

  // Which elements of a task it serves: the task that made it, or that task's other part.
  Range Covers(const Task& task) const { return task.part == Part::kScales ? groups_ : values_; }

  bool done() const { return scales_ != nullptr; }

  // Does the next part of the work, so that a caller can stop or take turns in between.
  absl::Status Step(Dispatcher& dispatcher, ThreadTeam& team, Tables& tables);

  // Once done.
  const std::shared_ptr<const Scales>& scales() const { return scales_; }

 private:
  Range groups_;
  Range values_;
  Task search_;  // The whole groups, with the range that is still to be searched.
  std::vector<std::atomic<uint32_t>> amax_;
  std::shared_ptr<const Scales> scales_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_SCALE_WINDOW_H_
