#include "core/engine/device_memory.h"

#include <algorithm>

#include "core/backend/gpu/cutting.h"
#include "core/base/status.h"
#include "core/engine/cursor.h"
#include "core/engine/pipeline.h"

namespace sameseed {
namespace {

// The most that passes through host memory at once.
constexpr uint64_t kStagedBytes = 16 << 20;

// Scaled tensors are made in rounds, with about this many groups' scales on the device at once.
constexpr uint64_t kGroupsInARound = 1 << 26;

// A task that the kernels make, and its device memory.
struct Target {
  // How many words it needs for scales: one for each group that it touches, and then one for a
  // global scale.
  uint64_t slots() const { return group_count + (task->encoding().has_global_scale() ? 1 : 0); }
  uint32_t* global() const { return slots() > group_count ? groups + group_count : nullptr; }

  const Task* task;
  uint8_t* bytes;
  uint64_t group_count = 0;
  uint32_t* groups = nullptr;
  uint32_t* failed = nullptr;
};

absl::Status AddJobs(const Task& task, gpu::Action action, uint32_t* groups, const Target& target,
                     gpu::Queue& queue) {
  const Piece piece = {&task, task.range};
  gpu::KernelJob job = gpu::JobFor(piece);
  job.action = action;
  job.failed = target.failed;
  job.groups = groups;
  if (action == gpu::Action::kFill) job.bytes = target.bytes;
  return task.range.size() == 0 ? absl::OkStatus() : queue.AddMaking(piece, job);
}

absl::Status AddSearches(const Target& target, gpu::Queue& queue) {
  constexpr gpu::Action kSearch = gpu::Action::kFindAmax;
  if (target.global() != nullptr)
    SAMESEED_RETURN_IF_ERROR(
        AddJobs(GlobalSearchOf(*target.task), kSearch, target.global(), target, queue));
  if (target.group_count == 0) return absl::OkStatus();
  return AddJobs(TaskOf(target.task->plan, target.task->reach()), kSearch, target.groups, target,
                 queue);
}

absl::Status AddGlobalScale(const Target& target, gpu::Queue& queue) {
  if (target.global() == nullptr) return absl::OkStatus();
  uint8_t* out = target.task->part == Part::kGlobalScale ? target.bytes : nullptr;
  return queue.AddScales(target.task->encoding(), Part::kGlobalScale, target.global(), 1, nullptr,
                         out);
}

absl::Status AddScales(const Target& target, gpu::Queue& queue) {
  if (target.group_count == 0) return absl::OkStatus();
  const bool stored = target.task->part == Part::kScales;
  const Range range = stored ? target.task->range : Range{0, target.group_count};
  return queue.AddScales(target.task->encoding(), Part::kScales, target.groups + range.begin,
                         range.size(), target.global(), stored ? target.bytes : nullptr);
}

absl::Status AddValues(const Target& target, gpu::Queue& queue) {
  if (target.task->part != Part::kValues) return absl::OkStatus();
  return AddJobs(*target.task, gpu::Action::kFill, target.groups, target, queue);
}

// Each stage needs all of the one before, and so has launches of its own.
absl::Status MakeRound(absl::Span<Target> targets, uint64_t slots, gpu::Queue& queue) {
  uint32_t* memory = nullptr;
  if (slots > 0) {
    SAMESEED_ASSIGN_OR_RETURN(memory, queue.Zeros<uint32_t>(slots));
  }
  uint32_t* next = memory;
  for (Target& target : targets) {
    if (target.slots() > 0) target.groups = std::exchange(next, next + target.slots());
  }
  for (const auto stage : {AddSearches, AddGlobalScale, AddScales, AddValues}) {
    for (const Target& target : targets) SAMESEED_RETURN_IF_ERROR(stage(target, queue));
    SAMESEED_RETURN_IF_ERROR(queue.Launch());
  }
  if (memory != nullptr) queue.GiveBack(memory);
  return absl::OkStatus();
}

absl::Status CopyFromCpu(const Task& task, uint8_t* to, gpu::Queue& queue, Dispatcher& cpu,
                         ThreadTeam& team) {
  std::vector<uint8_t> staged;
  for (Cursor cursor({&task, 1}, cpu, team, {}); !cursor.done();) {
    SAMESEED_ASSIGN_OR_RETURN(Batch batch, cursor.Next());
    staged.resize(batch.bytes);
    SAMESEED_RETURN_IF_ERROR(batch.Compute(cpu, staged.data(), nullptr, false));
    SAMESEED_RETURN_IF_ERROR(queue.CopyIn(to, staged.data(), staged.size()));
    to += staged.size();
  }
  return absl::OkStatus();
}

// The CPU does the task again, to say which element and step are at fault.
absl::Status ExplainFailure(const Task& task, Dispatcher& cpu, ThreadTeam& team) {
  SAMESEED_RETURN_IF_ERROR(RunPipeline({&task, 1}, cpu, team, nullptr, {}, nullptr));
  return At(Label(task.name), absl::InternalError("a step failed on the GPU, but not on the CPU"));
}

absl::StatusOr<Checksum> HashOnCpu(const Task& task, const uint8_t* from, gpu::Queue& queue) {
  Hasher hasher(task.region, task.range.begin);
  std::vector<uint8_t> staged;
  for (uint64_t done = 0; done < task.bytes(); done += kStagedBytes) {
    staged.resize(std::min(kStagedBytes, task.bytes() - done));
    SAMESEED_RETURN_IF_ERROR(queue.Download(staged.data(), from + done, staged.size()));
    hasher.Update(staged.data(), ElementsIn(task.region.dtype, staged.size()));
  }
  return hasher.Finish();
}

}  // namespace

absl::Status FillDeviceMemory(absl::Span<const Task> tasks, absl::Span<void* const> addresses,
                              gpu::Queue& queue, Dispatcher& cpu, ThreadTeam& team) {
  std::vector<Target> targets;
  std::vector<size_t> copied;
  bool steps = false;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    if (task.range.size() == 0) continue;
    if (!gpu::ObstacleTo(task).empty()) {
      copied.push_back(i);
      continue;
    }
    Target& target = targets.emplace_back(Target{&task, static_cast<uint8_t*>(addresses[i])});
    if (task.encoding().scaled() && task.part != Part::kGlobalScale)
      target.group_count = TaskOf(task.plan, task.slice, Part::kScales).range.size();
    steps |= task.values().Any(&Source::has_steps) ||
             (target.slots() > target.group_count &&
              GlobalSearchOf(task).values().Any(&Source::has_steps));
  }
  if (steps) {
    SAMESEED_ASSIGN_OR_RETURN(uint32_t * flag, queue.Zeros<uint32_t>(targets.size()));
    for (Target& target : targets) target.failed = flag++;
  }
  for (size_t first = 0, end = 0; first < targets.size(); first = end) {
    uint64_t slots = 0;
    while (end < targets.size() && slots < kGroupsInARound) slots += targets[end++].slots();
    SAMESEED_RETURN_IF_ERROR(
        MakeRound(absl::MakeSpan(targets).subspan(first, end - first), slots, queue));
  }
  for (const size_t i : copied) {
    SAMESEED_RETURN_IF_ERROR(
        CopyFromCpu(tasks[i], static_cast<uint8_t*>(addresses[i]), queue, cpu, team));
  }
  if (!steps) return absl::OkStatus();
  std::vector<uint32_t> failed(targets.size());
  SAMESEED_RETURN_IF_ERROR(
      queue.Download(failed.data(), targets[0].failed, failed.size() * sizeof(uint32_t)));
  for (size_t i = 0; i < targets.size(); ++i) {
    if (failed[i] != 0) return ExplainFailure(*targets[i].task, cpu, team);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Checksum>> HashDeviceMemory(absl::Span<const Task> tasks,
                                                       absl::Span<void* const> addresses,
                                                       gpu::Queue& queue) {
  std::vector<Checksum> checksums(tasks.size());
  if (tasks.empty()) return checksums;
  const auto on_gpu = [](const Region& region) {
    return region.owned == region.slice && !gpu::IsFragmented(region);
  };
  SAMESEED_ASSIGN_OR_RETURN(gpu::Sums* const on_device, queue.Zeros<gpu::Sums>(tasks.size()));
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (!on_gpu(tasks[i].region)) continue;
    const Piece piece = {&tasks[i], tasks[i].range};
    gpu::KernelJob job = gpu::JobFor(piece);
    job.bytes = static_cast<uint8_t*>(addresses[i]);
    job.sums = on_device + i;
    SAMESEED_RETURN_IF_ERROR(queue.AddReading(piece, job));
  }
  std::vector<gpu::Sums> sums(tasks.size());
  SAMESEED_RETURN_IF_ERROR(queue.Download(sums.data(), on_device, sums.size() * sizeof(sums[0])));
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    SAMESEED_ASSIGN_OR_RETURN(checksums[i],
                              on_gpu(task.region)
                                  ? gpu::ChecksumOf({&task, task.range}, sums[i])
                                  : HashOnCpu(task, static_cast<uint8_t*>(addresses[i]), queue));
  }
  return checksums;
}

}  // namespace sameseed
