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

// A task that the kernels make, and its device memory.
struct Target {
  bool scaled() const { return !whole_groups.empty(); }

  const Task* task;
  uint8_t* bytes;
  std::vector<Task> whole_groups;  // The values and the scales of the groups that it touches.
  uint32_t* groups = nullptr;
  uint32_t* failed = nullptr;
};

// `task` is the target's own, or its whole groups.
absl::Status AddJobs(const Target& target, const Task& task, gpu::Action action,
                     gpu::Queue& queue) {
  const Piece piece = {&task, task.range};
  gpu::Job job = gpu::JobFor(piece);
  job.action = action;
  job.failed = target.failed;
  job.groups = target.groups;
  if (action == gpu::Action::kFill) job.bytes = target.bytes;
  return queue.AddMaking(piece, job);
}

// Leaves each target's scales in its groups, and writes the targets that are themselves scales.
absl::Status FindScales(std::vector<Target>& targets, gpu::Queue& queue) {
  uint64_t count = 0;
  for (const Target& target : targets) {
    if (target.scaled()) count += target.whole_groups[1].range.size();
  }
  if (count == 0) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(uint32_t * groups, queue.Zeros<uint32_t>(count));
  for (Target& target : targets) {
    if (!target.scaled()) continue;
    target.groups = std::exchange(groups, groups + target.whole_groups[1].range.size());
    SAMESEED_RETURN_IF_ERROR(
        AddJobs(target, target.whole_groups[0], gpu::Action::kFindAmax, queue));
  }
  SAMESEED_RETURN_IF_ERROR(queue.Launch());
  for (const Target& target : targets) {
    if (!target.scaled()) continue;
    const bool stored = target.task->part == Part::kScales;
    const Range range = stored ? target.task->range : target.whole_groups[1].range;
    SAMESEED_RETURN_IF_ERROR(queue.AddScales(*Info(target.task->encoding().dtype).narrow,
                                             target.groups + range.begin, range.size(),
                                             stored ? target.bytes : nullptr));
  }
  return queue.Launch();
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
    if (task.encoding().scaled()) AppendTasks(task.plan, task.reach(), false, target.whole_groups);
    steps |= task.values().Any(&Source::has_steps);
  }
  if (steps) {
    SAMESEED_ASSIGN_OR_RETURN(uint32_t * flag, queue.Zeros<uint32_t>(targets.size()));
    for (Target& target : targets) target.failed = flag++;
  }
  SAMESEED_RETURN_IF_ERROR(FindScales(targets, queue));
  for (const Target& target : targets) {
    if (target.task->part == Part::kScales) continue;
    SAMESEED_RETURN_IF_ERROR(AddJobs(target, *target.task, gpu::Action::kFill, queue));
  }
  SAMESEED_RETURN_IF_ERROR(queue.Launch());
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
    gpu::Job job = gpu::JobFor(piece);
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
