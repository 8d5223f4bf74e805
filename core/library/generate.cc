#include "core/library/generate.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/digest.h"
#include "core/engine/statistics.h"
#include "core/spec/arrangement.h"

namespace sameseed {
namespace {

constexpr size_t kMostFaultsShown = 100;

// Work that is always affordable: about a millisecond's.
constexpr uint64_t kFreeWork = 1 << 21;

std::vector<std::optional<uint64_t>> CrcsOf(absl::Span<const Checksum> checksums) {
  std::vector<std::optional<uint64_t>> crcs;
  for (const Checksum& checksum : checksums) crcs.emplace_back(checksum.crc64);
  return crcs;
}

// The tasks for all of the tensors, or of the smallest that fit a budget.
std::vector<Task> WholeTasks(const std::vector<const Model::Tensor*>& tensors, uint64_t budget) {
  std::vector<std::pair<uint64_t, std::vector<Task>>> by_work(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    auto& [work, tasks] = by_work[i];
    AppendTasks(tensors[i]->plan, Whole(tensors[i]->plan->shape()), true, tasks);
    work = budget == UINT64_MAX ? 0 : WorkOf(tasks);
  }
  std::stable_sort(by_work.begin(), by_work.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<Task> chosen;
  for (auto& [work, tasks] : by_work) {
    if (work > budget) break;
    budget -= work;
    std::move(tasks.begin(), tasks.end(), std::back_inserter(chosen));
  }
  return chosen;
}

}  // namespace

LockCheck CheckFor(const Weights& weights, absl::Span<const Task> tasks) {
  const auto whole = [](const Task& task) { return task.region.whole() && !task.partial(); };
  return weights.arranged() && std::ranges::all_of(tasks, whole) ? LockCheck::kWhole
                                                                 : LockCheck::kAffordable;
}

bool IsRecorded(const Weights& weights, const Task& task) {
  const Model::Tensor* tensor = weights.FindLocked(task.plan->name());
  return tensor != nullptr && tensor->crc64 && ArrangementOf(*task.plan) == nullptr &&
         task.region.whole() && !task.partial() && task.encoding() == tensor->plan->encoding();
}

std::vector<Task> TasksToProve(const Weights& weights, absl::Span<const Task> made,
                               absl::FunctionRef<bool(size_t)> has_crc, LockCheck check) {
  if (!weights.from_lock()) return {};
  std::vector<const Model::Tensor*> unproven;
  absl::flat_hash_set<const Plan*> seen;
  const auto need_proof = [&](absl::string_view name) {
    const Model::Tensor* tensor = weights.FindLocked(name);
    if (tensor != nullptr && tensor->crc64 && seen.insert(tensor->plan.get()).second)
      unproven.push_back(tensor);
  };
  for (size_t i = 0; i < made.size(); ++i) {
    const Task& task = made[i];
    if (ArrangementOf(*task.plan) != nullptr) {
      for (const Arrangement::Operand* source : SourcesOf(*task.plan)) need_proof(source->name);
    } else if (!has_crc(i) || !IsRecorded(weights, task)) {
      need_proof(task.plan->name());
    }
  }
  return WholeTasks(unproven,
                    check == LockCheck::kWhole ? UINT64_MAX : kFreeWork + WorkOf(made) / 8);
}

void LockComparison::Add(const Task& task, uint64_t crc64) {
  if (faults_.size() == kMostFaultsShown || !IsRecorded(weights_, task)) return;
  const uint64_t recorded = *weights_.FindLocked(task.plan->name())->Recorded(task.part);
  if (recorded == crc64) return;
  faults_.push_back(absl::StrCat(Printable(task.name), ": crc64 is ", FormatCrc(crc64),
                                 ", but the lock says ", FormatCrc(recorded)));
}

absl::Status LockComparison::Result() const {
  if (faults_.empty()) return weights_.digest_check();
  return Mismatch(absl::StrJoin(faults_, "\n") +
                  "\nif the lock was edited, lock the manifest again");
}

absl::Status CheckAgainstLock(const Weights& weights, absl::Span<const Task> made,
                              absl::Span<const std::optional<uint64_t>> crcs, LockCheck check,
                              const Context& context) {
  if (!weights.from_lock()) return absl::OkStatus();
  const auto reseeded = [](const Model::Tensor& tensor) { return !tensor.tie && !tensor.crc64; };
  if (std::ranges::any_of(weights.unarranged().tensors, reseeded))
    context.note("the lock's checksums are for another seed");
  const auto has_crc = [&](size_t i) { return !crcs.empty() && crcs[i].has_value(); };
  LockComparison comparison(weights);
  for (size_t i = 0; i < made.size(); ++i) {
    if (has_crc(i)) comparison.Add(made[i], *crcs[i]);
  }
  if (const std::vector<Task> whole = TasksToProve(weights, made, has_crc, check); !whole.empty()) {
    Generator& generator = check == LockCheck::kWhole ? context.generator : context.cpu;
    SAMESEED_ASSIGN_OR_RETURN(const auto checksums,
                              generator.Generate(whole, nullptr, context.progress("checking")));
    for (size_t i = 0; i < whole.size(); ++i) comparison.Add(whole[i], checksums[i].crc64);
  }
  return comparison.Result();
}

absl::Status Generate(const Weights& weights, Sink* sink, LockCheck check, const Context& context,
                      Checksums& checksums) {
  SAMESEED_ASSIGN_OR_RETURN(
      checksums.of_tasks,
      context.generator.Generate(weights.tasks(), sink,
                                 context.progress(sink != nullptr ? "generating" : "hashing")));
  checksums.digest = Digest(weights.selection(), checksums.of_tasks);
  if (check != LockCheck::kWhole) check = CheckFor(weights, weights.tasks());
  return CheckAgainstLock(weights, weights.tasks(), CrcsOf(checksums.of_tasks), check, context);
}

absl::Status Fill(const Weights& weights, absl::Span<const Task> tasks, Sink& sink,
                  const Context& context) {
  SAMESEED_RETURN_IF_ERROR(weights.digest_check());
  if (!weights.from_lock())
    return context.generator.Fill(tasks, sink, context.progress("generating"));
  SAMESEED_ASSIGN_OR_RETURN(
      const auto checksums,
      context.generator.Generate(tasks, &sink, context.progress("generating")));
  return CheckAgainstLock(weights, tasks, CrcsOf(checksums), CheckFor(weights, tasks), context);
}

absl::Status FillDevice(const Weights& weights, absl::Span<const Task> tasks,
                        absl::Span<void* const> addresses, int ordinal, gpu::Stream stream,
                        const Context& context) {
  SAMESEED_RETURN_IF_ERROR(weights.digest_check());
  SAMESEED_RETURN_IF_ERROR(context.cpu.FillDevice(tasks, addresses, ordinal, stream));
  if (!weights.from_lock()) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(const auto checksums,
                            context.cpu.HashDevice(tasks, addresses, ordinal, stream));
  return CheckAgainstLock(weights, tasks, CrcsOf(checksums), CheckFor(weights, tasks), context);
}

absl::StatusOr<std::vector<Statistics>> Measure(const Weights& weights, uint64_t bins,
                                                const Context& context) {
  SAMESEED_RETURN_IF_ERROR(CheckBins(bins));
  SAMESEED_RETURN_IF_ERROR(
      CheckAgainstLock(weights, weights.tasks(), {}, LockCheck::kAffordable, context));
  return context.generator.Measure(weights.tasks(), bins, context.progress("measuring"));
}

}  // namespace sameseed
