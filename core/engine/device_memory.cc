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
  for (Cursor cursor({&task, 1}, cpu, team, {.with_checksums = false}); !cursor.done();) {
    SAMESEED_ASSIGN_OR_RETURN(Batch batch, cursor.Next());
    staged.resize(batch.bytes);
    SAMESEED_RETURN_IF_ERROR(batch.Compute(cpu, staged.data(), nullptr));
    SAMESEED_RETURN_IF_ERROR(queue.CopyIn(to, staged.data(), staged.size()));
    to += staged.size();
  }
  return absl::OkStatus();
}

// The CPU does the task again, to say which element and step are at fault.
absl::Status ExplainFailure(const Task& task, Dispatcher& cpu, ThreadTeam& team) {
  SAMESEED_RETURN_IF_ERROR(RunPipeline({&task, 1}, cpu, team, nullptr, {}, nullptr));
  return At(Label(task.name), absl::DataLossError("a step failed on the GPU, but not on the CPU"));
}

// Hashes the chosen tasks on the CPU. Small ones share a wait.
absl::Status HashOnCpu(absl::Span<const size_t> chosen, absl::Span<const Task> tasks,
                       absl::Span<void* const> addresses, gpu::Queue& queue,
                       absl::Span<Checksum> checksums) {
  uint64_t total = 0;
  for (const size_t i : chosen) total += tasks[i].bytes();
  if (total == 0) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(const auto pinned, queue.Pinned(std::min(total, kStagedBytes)));
  std::optional<Hasher> hasher;  // Of the task at `hashed`.
  struct Place {
    size_t task = 0;  // Among the chosen.
    uint64_t byte = 0;
  } copied, hashed;
  // Calls `visit` for each stretch of the next bytes that fit in the pinned memory.
  const auto walk = [&](Place& place, auto visit) -> absl::Status {
    for (uint64_t used = 0; place.task < chosen.size();) {
      const size_t i = chosen[place.task];
      const uint64_t length = std::min(tasks[i].bytes() - place.byte, kStagedBytes);
      if (used + length > pinned->size) break;
      SAMESEED_RETURN_IF_ERROR(visit(i, place.byte, pinned->bytes + used, length));
      used += length;
      place.byte += length;
      if (place.byte == tasks[i].bytes()) place = {place.task + 1};
    }
    return absl::OkStatus();
  };
  const auto copy = [&](size_t i, uint64_t byte, uint8_t* staged, uint64_t length) {
    return queue.CopyOut(staged, static_cast<uint8_t*>(addresses[i]) + byte, length);
  };
  const auto hash = [&](size_t i, uint64_t byte, uint8_t* staged, uint64_t length) {
    if (byte == 0) hasher.emplace(tasks[i].region, tasks[i].range.begin);
    hasher->Update(staged, ElementsIn(tasks[i].region.dtype, length));
    if (byte + length == tasks[i].bytes()) checksums[i] = hasher->Finish();
    return absl::OkStatus();
  };
  while (hashed.task < chosen.size()) {
    SAMESEED_RETURN_IF_ERROR(walk(copied, copy));
    SAMESEED_RETURN_IF_ERROR(queue.Wait());
    SAMESEED_RETURN_IF_ERROR(walk(hashed, hash));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCallersMemory(absl::Span<const Task> tasks, absl::Span<void* const> addresses,
                                gpu::Runtime& runtime, gpu::Id id, gpu::Stream stream) {
  if (tasks.size() != addresses.size()) {
    return BadInput("there are ", tasks.size(), " tasks, but ", addresses.size(), " addresses");
  }
  const auto status_of = [&](const gpu::Error& error) {
    return error.empty() ? absl::OkStatus() : At(id.name(), absl::InternalError(error));
  };
  SAMESEED_RETURN_IF_ERROR(status_of(runtime.CheckStream(id.ordinal, stream)));
  for (size_t i = 0; i < tasks.size(); ++i) {
    const uint64_t size = tasks[i].bytes();
    if (size == 0) continue;
    if (addresses[i] == nullptr) return At(Label(tasks[i].name), BadInput("its address is null"));
    for (const uint64_t offset : {uint64_t{0}, size - 1}) {
      bool reaches = false;
      SAMESEED_RETURN_IF_ERROR(status_of(
          runtime.Reaches(id.ordinal, static_cast<uint8_t*>(addresses[i]) + offset, &reaches)));
      if (reaches) continue;
      return At(Label(tasks[i].name), BadInput(offset == 0 ? "its memory" : "the end of its memory",
                                               " is not on ", id.name()));
    }
  }
  return absl::OkStatus();
}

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
  std::vector<size_t> left;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (on_gpu(tasks[i].region)) {
      checksums[i] = gpu::ChecksumOf({&tasks[i], tasks[i].range}, sums[i]);
    } else if (tasks[i].bytes() > 0) {
      left.push_back(i);
    }
  }
  SAMESEED_RETURN_IF_ERROR(HashOnCpu(left, tasks, addresses, queue, absl::MakeSpan(checksums)));
  return checksums;
}

}  // namespace sameseed
