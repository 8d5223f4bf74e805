#include "core/spec/task.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

// How many elements a scaling group spans along an axis.
uint64_t GroupSpan(const Plan& plan, size_t axis) {
  const size_t from_end = plan.shape.size() - axis;
  if (plan.scaling == Scaling::kBlock) return from_end <= 2 ? format::kScalingBlock : 1;
  if (plan.scaling == Scaling::kRow && from_end > 1) return 1;
  return std::max<uint64_t>(plan.shape[axis], 1);
}

Region ScalesRegion(const Plan& plan, const Slice& slice, bool carries_share) {
  Region region = {Dtype::kF32, {}, {}, carries_share, {}};
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    const uint64_t span = GroupSpan(plan, axis);
    const bool row = plan.scaling == Scaling::kRow && axis + 1 == slice.size();
    uint64_t size = CeilDivide(plan.shape[axis], span);
    Range owned = {CeilDivide(slice[axis].begin, span), CeilDivide(slice[axis].end, span)};
    Range touched = slice[axis].size() == 0 ? owned : Range{slice[axis].begin / span, owned.end};
    if (size == 0 && (row || plan.scaling == Scaling::kTensor)) {
      size = 1;  // A group of no elements still has a scale.
      owned = touched = {0, 1};
    }
    if (plan.scaling == Scaling::kTensor) {
      region.carries_share &= owned.size() > 0;
    } else {
      region.shape.push_back(size);
      region.slice.push_back(touched);
      region.owned.push_back(owned);
    }
  }
  return region;
}

uint64_t WorkPerElement(const Plan& plan) {
  uint64_t work = 1;
  for (const format::Program& step : plan.steps) work += 4 * step.size();
  return work;
}

uint64_t PreparationWork(const Task& task) {
  const Plan& plan = *task.plan;
  uint64_t work = 0;
  if (plan.scaling != Scaling::kNone) {
    work = SaturatingMultiply(Elements(WholeGroups(plan, task.slice)), WorkPerElement(plan));
  }
  if (const uint64_t elements = Elements(plan.shape); plan.Is<init::Orthogonal>() && elements > 0) {
    // QR takes about 2mn^2 multiply-adds, and eight of those take as long as one element.
    const uint64_t shorter = std::min(plan.shape[0], elements / plan.shape[0]);
    work = SaturatingAdd(work, elements * (8 + shorter / 4));
  }
  return work;
}

}  // namespace

void AppendTasks(const std::shared_ptr<const Plan>& plan, const Slice& slice, bool carries_share,
                 std::vector<Task>& tasks) {
  const auto append = [&](Part part, std::string name, Region region) {
    const Range range = {0, Elements(region.slice)};
    tasks.push_back({plan, slice, carries_share, part, std::move(name), std::move(region), range});
  };
  append(Part::kValues, plan->name, {plan->dtype, plan->shape, slice, carries_share, slice});
  if (plan->scaling != Scaling::kNone) {
    append(Part::kScales, ScalesName(plan->name, plan->scaling),
           ScalesRegion(*plan, slice, carries_share));
  }
}

absl::StatusOr<std::vector<Task>> TasksFor(TensorSpec spec) {
  const std::string label = Label(spec.name);
  SAMESEED_ASSIGN_OR_RETURN(const Plan plan, At(label, MakePlan(std::move(spec))));
  std::vector<Task> tasks;
  AppendTasks(std::make_shared<Plan>(plan), Whole(plan.shape), true, tasks);
  return tasks;
}

std::string ScalesName(absl::string_view name, Scaling scaling) {
  return absl::StrCat(name, scaling == Scaling::kBlock ? "_scale_inv" : "_scale");
}

Slice WholeGroups(const Plan& plan, const Slice& slice) {
  if (plan.scaling == Scaling::kTensor) return Whole(plan.shape);
  Slice groups = slice;
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    if (slice[axis].size() == 0) continue;
    const uint64_t span = GroupSpan(plan, axis);
    groups[axis] = {slice[axis].begin / span * span,
                    std::min(CeilDivide(slice[axis].end, span) * span, plan.shape[axis])};
  }
  return groups;
}

format::GroupGrid GridOf(const Plan& plan, const Slice& slice) {
  format::GroupGrid grid;
  if (plan.scaling == Scaling::kTensor) return grid;
  const size_t last = slice.size() - 1;
  grid.height = slice[last - 1].size();
  grid.width = slice[last].size();
  grid.group_height = GroupSpan(plan, last - 1);
  grid.group_width = GroupSpan(plan, last);
  grid.row_phase = slice[last - 1].begin % grid.group_height;
  grid.column_phase = slice[last].begin % grid.group_width;
  grid.groups_down = CeilDivide(grid.row_phase + grid.height, grid.group_height);
  grid.groups_across = CeilDivide(grid.column_phase + grid.width, grid.group_width);
  return grid;
}

bool SharesPreparation(const Task& previous, const Task& task) {
  return previous.plan == task.plan && previous.part == Part::kValues &&
         task.part == Part::kScales && previous.slice == task.slice;
}

uint64_t WorkOf(absl::Span<const Task> tasks, uint64_t passes) {
  uint64_t work = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    if (task.range.size() == 0) continue;
    work = SaturatingAdd(work, SaturatingMultiply(task.range.size(), WorkPerElement(*task.plan)));
    const bool prepared =
        i > 0 && SharesPreparation(tasks[i - 1], task) && tasks[i - 1].range.size() > 0;
    if (!prepared) work = SaturatingAdd(work, PreparationWork(task));
  }
  return SaturatingMultiply(work, passes);
}

absl::Status CheckWork(uint64_t work, uint64_t limit) {
  if (limit == 0 || work <= limit) return absl::OkStatus();
  return BadInput("the request takes the work of ", work, " elements, over the server's limit of ",
                  limit, "; ask for less at once, or raise its --max-work");
}

uint64_t BytesOf(absl::Span<const Task> tasks) {
  uint64_t bytes = 0;
  for (const Task& task : tasks) bytes = SaturatingAdd(bytes, task.bytes());
  return bytes;
}

}  // namespace sameseed
