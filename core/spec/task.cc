#include "core/spec/task.h"

#include <algorithm>
#include <bit>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/index/runs.h"

namespace sameseed {
namespace {

// Costs are in the time of a plain normal element on a CPU. bench/work.py compares them with what
// is measured.

// In sixteenths.
uint64_t CostOf(format::Op op) {
  using format::Op;
  if (op == Op::kExp || op == Op::kExpm1 || op == Op::kLog) return 24;
  return op == Op::kDivide || op == Op::kSqrt ? 6 : 2;
}

uint64_t WorkPerElement(const Values& values) {
  uint64_t most = 1;
  for (const Source& source : values.sources()) {
    uint64_t sixteenths = 0;
    for (const format::Program& step : source.steps) {
      sixteenths += 2;
      for (const format::Instruction& instruction : step) sixteenths += CostOf(instruction.op);
    }
    const uint64_t own =
        source.Is<Source::NormalizedRows>() ? 2 + WorkPerElement(*source.input) : 1;
    most = std::max(most, own + CeilDivide(sixteenths, 16));
  }
  return most;
}

// Each run of a slice needs a Philox block of its own, and a place in the whole tensor's checksum.
uint64_t WorkPerElement(const Task& task, const Slice& slice) {
  constexpr uint64_t kWorkOfARun = 48;
  constexpr uint64_t kLongRun = 128;  // From here on, that hardly shows.
  const Shape& shape = task.plan->shape();
  uint64_t work = WorkPerElement(task.values());
  if (slice.empty() || slice.back().size() >= kLongRun || Elements(slice) == 0) return work;
  const Runs runs(shape, slice);
  if (runs.contiguous() || runs.run_length() >= kLongRun) return work;
  return work + CeilDivide(kWorkOfARun, std::max<uint64_t>(runs.run_length(), 4));
}

uint64_t TableWork(const Values& values) {
  uint64_t work = 0;
  for (const Source& source : values.sources()) {
    if (!source.needs_table()) continue;
    const Shape& matrix = source.input->shape();
    // QR takes about 2mn^2 multiply-adds, and 48 of those take as long as one element.
    const uint64_t each =
        source.Is<init::Orthogonal>()
            ? 32 + std::min(matrix[0], matrix[1]) / 24
            : 2 + kWorkOfANorm / std::max<uint64_t>(matrix[1], 1) + WorkPerElement(*source.input);
    work = SaturatingAdd(SaturatingAdd(work, TableWork(*source.input)),
                         SaturatingMultiply(Elements(matrix), each));
  }
  return work;
}

uint64_t PreparationWork(const Task& task) {
  uint64_t work = 0;
  if (task.encoding().scaled()) {
    work = SaturatingMultiply(Elements(task.reach()), WorkPerElement(task, task.reach()));
  }
  if (task.encoding().has_global_scale()) {
    const Plan all = task.plan->OfGlobalScale();
    work = SaturatingAdd(work,
                         SaturatingMultiply(Elements(all.shape()), WorkPerElement(all.values())));
    work = SaturatingAdd(work, TableWork(all.values()));
  }
  constexpr uint64_t kWorkOfAPatch = 256;
  work =
      SaturatingAdd(work, kWorkOfAPatch * (std::max<uint64_t>(task.values().patch_count(), 1) - 1));
  return SaturatingAdd(work, TableWork(task.values()));
}

}  // namespace

uint64_t Task::element_cost() const {
  return part == Part::kValues ? std::bit_floor(WorkPerElement(*this, slice) * packing()) : 1;
}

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

uint64_t WorkOf(absl::Span<const Task> tasks, uint64_t passes) {
  uint64_t work = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    if (task.range.size() == 0) continue;
    work = SaturatingAdd(
        work,
        SaturatingMultiply(task.Unpacked(task.range).size(),
                           task.part == Part::kValues ? WorkPerElement(task, task.slice) : 1));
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
