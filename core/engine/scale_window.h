// The scales of a bounded stretch of a scaled task, so that memory does not grow with the tensor.
#ifndef SAMESEED_CORE_ENGINE_SCALE_WINDOW_H_
#define SAMESEED_CORE_ENGINE_SCALE_WINDOW_H_

#include <memory>
#include <optional>

#include "core/engine/dispatcher.h"
#include "core/engine/parallel.h"
#include "core/engine/tables.h"

namespace sameseed {

// A window is a number of whole bands: rows of groups, whose elements are consecutive in a slice.
class ScaleWindow {
 public:
  // The window that holds element `position` of the task. `whole_amax` is that of an earlier window
  // with the same AmaxKeyOf, if there was one.
  ScaleWindow(const Task& task, uint64_t position, std::optional<uint32_t> whole_amax = {});
  ScaleWindow(const ScaleWindow&) = delete;
  ScaleWindow& operator=(const ScaleWindow&) = delete;
  ~ScaleWindow();

  // The most memory that a window of this task takes, without any tables.
  static uint64_t MemoryNeeded(const Task& task);

  // Which elements of a task it serves: the task that made it, or another part of that task's
  // slice.
  Range Covers(const Task& task) const;

  bool done() const { return done_; }

  // Does the next part of the work, so that a caller can stop or take turns in between.
  absl::Status Step(Dispatcher& dispatcher, ThreadTeam& team, Tables& tables);

  // Once done.
  std::shared_ptr<const Scales> scales() const { return scales_; }

  // Once done, for a task that has an AmaxKeyOf: the bits of the amax that the key stands for.
  uint32_t whole_amax() const { return whole_amax_.value_or(0); }

 private:
  struct GlobalSearch;

  absl::Status Search(Dispatcher& dispatcher, ThreadTeam& team, Tables& tables);

  Range groups_;
  Range elements_;
  Task search_;  // The whole groups, with the range that is still to be searched.
  const bool has_key_;
  std::optional<uint32_t> whole_amax_;
  // Null if the global scale is known, or follows from this window's own groups.
  std::unique_ptr<GlobalSearch> global_;
  const std::shared_ptr<Scales> scales_ = std::make_shared<Scales>();
  bool done_ = false;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_SCALE_WINDOW_H_
