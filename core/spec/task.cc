#include "core/spec/task.h"

#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {

absl::Status CheckSlice(const Slice& slice, const Plan& plan) {
  SAMESEED_RETURN_IF_ERROR(CheckSlice(slice, plan.shape()));
  return plan.encoding().CheckCut(slice);
}

Task TaskOf(std::shared_ptr<const Plan> plan, const Slice& slice, Part part, bool carries_share) {
  const Encoding encoding = plan->encoding();
  std::string name = encoding.NameOf(part, plan->name());
  Region region = encoding.RegionOf(part, plan->shape(), slice, carries_share);
  const Range range = {0, Elements(region.slice)};
  return {std::move(plan), slice, carries_share, part, std::move(name), std::move(region), range};
}

void AppendTasks(const std::shared_ptr<const Plan>& plan, const Slice& slice, bool carries_share,
                 std::vector<Task>& tasks) {
  for (const Part part : plan->encoding().parts()) {
    tasks.push_back(TaskOf(plan, slice, part, carries_share));
  }
}

Task GlobalSearchOf(const Task& task) {
  const auto plan = std::make_shared<Plan>(task.plan->OfGlobalScale());
  return TaskOf(plan, Whole(plan->shape()));
}

absl::StatusOr<std::vector<Task>> TasksFor(TensorSpec spec) {
  const std::string label = Label(spec.name);
  SAMESEED_ASSIGN_OR_RETURN(const Plan plan, At(label, Plan::Make(std::move(spec))));
  std::vector<Task> tasks;
  AppendTasks(std::make_shared<Plan>(plan), Whole(plan.shape()), true, tasks);
  return tasks;
}

bool SharesPreparation(const Task& previous, const Task& task) {
  return previous.plan == task.plan && previous.part < task.part && previous.slice == task.slice;
}

uint64_t BytesOf(absl::Span<const Task> tasks) {
  uint64_t bytes = 0;
  for (const Task& task : tasks) bytes = SaturatingAdd(bytes, task.bytes());
  return bytes;
}

}  // namespace sameseed
