// A Task is one stored tensor, or a slice of one, to be generated: what every generator is given.
#ifndef SAMESEED_CORE_SPEC_TASK_H_
#define SAMESEED_CORE_SPEC_TASK_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/index/shape.h"
#include "core/plan/plan.h"

namespace sameseed {

struct Task {
  // The bytes that this many of its elements take, and the bytes of its range.
  uint64_t BytesOf(uint64_t elements) const { return sameseed::BytesOf(region.dtype, elements); }
  uint64_t bytes() const { return BytesOf(range.size()); }

  bool partial() const { return range.size() != Elements(region.slice); }

  // How many values each of its elements holds, their dtype, and the values, counted within the
  // slice, that some of them hold.
  uint64_t packing() const { return part == Part::kValues ? encoding().packing() : 1; }
  Dtype value_dtype() const { return part == Part::kValues ? encoding().dtype : region.dtype; }
  Range Unpacked(Range elements) const {
    return {elements.begin * packing(), elements.end * packing()};
  }

  const Values& values() const { return plan->values(); }
  Encoding encoding() const { return plan->encoding(); }
  format::GroupGrid grid() const { return encoding().GridOf(plan->shape(), slice); }

  // The values that it depends on: its slice, out to the edges of any scaling groups.
  Slice reach() const { return encoding().WholeGroups(plan->shape(), slice); }

  // Whether work comes before its first element, which each piece of a divided task would repeat.
  bool needs_preparing() const { return encoding().scaled() || values().has_tables(); }

  std::shared_ptr<const Plan> plan;
  // The slice of the plan's values that was asked for, and whether its holder reports its share.
  // The region of a task for scales follows from these two.
  Slice slice;
  bool carries_share = true;
  Part part = Part::kValues;
  std::string name;  // Of the stored tensor: the plan's, or its scales'.
  Region region;
  Range range;  // Which of the region's elements, in row-major order. Usually all.
};

// Whether a slice lies within a plan's shape, and splits none of its bytes.
absl::Status CheckSlice(const Slice& slice, const Plan& plan);

// The task for one part of a valid slice of a plan.
Task TaskOf(std::shared_ptr<const Plan> plan, const Slice& slice, Part part = Part::kValues,
            bool carries_share = true);

// Appends a task for each part that the plan's encoding stores.
void AppendTasks(const std::shared_ptr<const Plan>& plan, const Slice& slice, bool carries_share,
                 std::vector<Task>& tasks);

// The task whose one scaling group has the amax that gives this task's global scale.
Task GlobalSearchOf(const Task& task);

// Plans `spec` and returns the tasks for all of it.
absl::StatusOr<std::vector<Task>> TasksFor(TensorSpec spec);

// Whether `task` needs what `previous` has just worked out: the parts of one slice.
bool SharesPreparation(const Task& previous, const Task& task);

// Saturates.
uint64_t BytesOf(absl::Span<const Task> tasks);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_TASK_H_
