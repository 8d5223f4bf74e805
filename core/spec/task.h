// A Task is one stored tensor, or part of one, to be generated: what every generator is given.
#ifndef SAMESEED_CORE_SPEC_TASK_H_
#define SAMESEED_CORE_SPEC_TASK_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/format/scaling.h"
#include "core/spec/plan.h"
#include "core/spec/shape.h"

namespace sameseed {

// Some elements of a stored tensor, and all that is needed to checksum their bytes.
struct Region {
  static Region All(Dtype dtype, const Shape& shape) {
    return {dtype, shape, Whole(shape), true, Whole(shape)};
  }
  bool whole() const { return slice == Whole(shape); }
  uint64_t bytes() const { return Elements(slice) * Info(dtype).size; }

  Dtype dtype = Dtype::kF32;
  Shape shape;  // Of the whole tensor.
  Slice slice;
  // The elements that count in the share. `owned` is less than the slice only for scales, which
  // count where their group's first element is.
  bool carries_share = true;
  Slice owned;
};

enum class Part : uint8_t { kValues, kScales };

struct Task {
  uint64_t bytes() const { return range.size() * Info(region.dtype).size; }
  bool partial() const { return range.size() != Elements(region.slice); }

  std::shared_ptr<const Plan> plan;
  Slice slice;                // Of the plan's values, whichever the part.
  bool carries_share = true;  // Likewise.
  Part part = Part::kValues;
  std::string name;  // Of the stored tensor: the plan's, or its scales'.
  Region region;
  Range range;  // Which of the region's elements, in row-major order. Usually all.
};

// Appends the task for a valid slice of a plan, and then the one for its scales if it has any.
void AppendTasks(const std::shared_ptr<const Plan>& plan, const Slice& slice, bool carries_share,
                 std::vector<Task>& tasks);

// Plans `spec` and returns the tasks for all of it.
absl::StatusOr<std::vector<Task>> TasksFor(TensorSpec spec);

std::string ScalesName(absl::string_view name, Scaling scaling);

// The least slice of whole scaling groups that holds `slice`.
Slice WholeGroups(const Plan& plan, const Slice& slice);

// Numbers the groups that a non-empty slice touches as its scales are stored.
format::GroupGrid GridOf(const Plan& plan, const Slice& slice);

// Whether `task` needs what `previous` has just worked out: the two parts of one slice.
bool SharesPreparation(const Task& previous, const Task& task);

// The real work of the tasks, in units of one generated element. Saturates.
uint64_t WorkOf(absl::Span<const Task> tasks, uint64_t passes = 1);

// Holds work to a server's limit, if that is not 0.
absl::Status CheckWork(uint64_t work, uint64_t limit);

uint64_t BytesOf(absl::Span<const Task> tasks);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_TASK_H_
