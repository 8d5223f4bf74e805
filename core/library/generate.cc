#include "core/library/generate.h"

#include <oneapi/tbb/concurrent_set.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "core/base/sha256.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/statistics.h"
#include "core/plan/arrangement.h"
#include "core/spec/digest.h"
#include "core/spec/lock.h"

namespace sameseed {
namespace {

constexpr size_t kMostFaultsShown = 100;

std::vector<std::optional<uint64_t>> CrcsOf(absl::Span<const Checksum> checksums) {
  std::vector<std::optional<uint64_t>> crcs;
  for (const Checksum& checksum : checksums) crcs.emplace_back(checksum.crc64);
  return crcs;
}

// The whole tensors whose specs this process has shown to give the checksums of some lock.
class Proofs {
 public:
  static Proofs& OfProcess() {
    static auto* const proofs = new Proofs;
    return *proofs;
  }

  // A hash of all that a lock says of a task.
  static std::array<uint8_t, 32> KeyOf(const Weights& weights, const Task& task) {
    const Plan& plan = *task.plan;
    std::string text =
        absl::StrCat(plan.format(), Quote(task.name),
                     weights.FindLocked(plan.name())->Recorded(task.part).value_or(0));
    for (const auto& [key, value] : LockFields(plan, plan.name(), std::nullopt))
      absl::StrAppend(&text, key, value);
    return Sha256(text);
  }

  bool Has(const std::array<uint8_t, 32>& key) const { return keys_.contains(key); }
  void Add(const std::array<uint8_t, 32>& key) { keys_.insert(key); }

 private:
  tbb::concurrent_set<std::array<uint8_t, 32>> keys_;  // It has no lock that a fork could inherit.
};

}  // namespace

bool IsRecorded(const Weights& weights, const Task& task) {
  const Model::Tensor* tensor = weights.FindLocked(task.plan->name());
  return tensor != nullptr && tensor->crc64 && ArrangementOf(*task.plan) == nullptr &&
         task.region.whole() && !task.partial() && task.encoding() == tensor->plan->encoding();
}

std::vector<Task> TasksToProve(const Weights& weights, absl::Span<const Task> made,
                               absl::FunctionRef<bool(size_t)> has_crc) {
  if (!weights.needs_proof()) return {};
  std::vector<Task> unproven;
  absl::flat_hash_set<const Plan*> seen;
  const auto need_proof = [&](absl::string_view name) {
    const Model::Tensor* tensor = weights.FindLocked(name);
    if (tensor != nullptr && tensor->crc64 && seen.insert(tensor->plan.get()).second)
      AppendTasks(tensor->plan, Whole(tensor->plan->shape()), true, unproven);
  };
  for (size_t i = 0; i < made.size(); ++i) {
    const Task& task = made[i];
    if (ArrangementOf(*task.plan) != nullptr) {
      for (const Arrangement::Operand* source : SourcesOf(*task.plan)) need_proof(source->name);
    } else if (!has_crc(i) || !IsRecorded(weights, task)) {
      need_proof(task.plan->name());
    }
  }
  return unproven;
}

void LockComparison::Add(const Task& task, uint64_t crc64) {
  if (faults_.size() == kMostFaultsShown || !IsRecorded(weights_, task)) return;
  const uint64_t recorded = *weights_.FindLocked(task.plan->name())->Recorded(task.part);
  if (recorded == crc64) return;
  faults_.push_back(absl::StrCat(Printable(task.name), ": crc64 is ", FormatCrc(crc64),
                                 ", but the lock says ", FormatCrc(recorded)));
}

absl::Status LockComparison::Result() const {
  if (faults_.empty()) return absl::OkStatus();
  return Mismatch(absl::StrJoin(faults_, "\n") +
                  "\nif the lock was edited, lock the manifest again");
}

absl::Status CheckAgainstLock(const Weights& weights, absl::Span<const Task> made,
                              absl::Span<const std::optional<uint64_t>> crcs,
                              const Context& context) {
  if (!weights.from_lock()) return absl::OkStatus();
  if (weights.is_reseeded()) context.note("the lock's checksums are for another seed");
  const auto has_crc = [&](size_t i) { return !crcs.empty() && crcs[i].has_value(); };
  LockComparison comparison(weights);
  for (size_t i = 0; i < made.size(); ++i) {
    if (has_crc(i)) comparison.Add(made[i], *crcs[i]);
  }
  Proofs& proofs = Proofs::OfProcess();
  std::vector<Task> whole = TasksToProve(weights, made, has_crc);
  std::erase_if(whole, [&](const Task& task) { return proofs.Has(Proofs::KeyOf(weights, task)); });
  if (whole.empty()) return comparison.Result();
  SAMESEED_ASSIGN_OR_RETURN(
      const auto checksums,
      context.generator.Generate(whole, nullptr, context.progress("checking")));
  for (size_t i = 0; i < whole.size(); ++i) comparison.Add(whole[i], checksums[i].crc64);
  SAMESEED_RETURN_IF_ERROR(comparison.Result());
  for (const Task& task : whole) proofs.Add(Proofs::KeyOf(weights, task));
  return absl::OkStatus();
}

absl::Status Generate(const Weights& weights, Sink* sink, const Context& context,
                      Checksums& checksums) {
  SAMESEED_ASSIGN_OR_RETURN(
      checksums.of_tasks,
      context.generator.Generate(weights.tasks(), sink,
                                 context.progress(sink != nullptr ? "generating" : "hashing")));
  checksums.digest =
      Digest(weights.selection(), [&](size_t i) { return checksums.of_tasks[i].crc64; });
  return CheckAgainstLock(weights, weights.tasks(), CrcsOf(checksums.of_tasks), context);
}

absl::Status Fill(const Weights& weights, absl::Span<const Task> tasks, Sink& sink,
                  const Context& context) {
  if (!weights.from_lock())
    return context.generator.Fill(tasks, sink, context.progress("generating"));
  SAMESEED_ASSIGN_OR_RETURN(
      const auto checksums,
      context.generator.Generate(tasks, &sink, context.progress("generating")));
  return CheckAgainstLock(weights, tasks, CrcsOf(checksums), context);
}

absl::Status FillDevice(const Weights& weights, absl::Span<const Task> tasks,
                        absl::Span<void* const> addresses, gpu::Id id, gpu::Stream stream,
                        const Context& context) {
  SAMESEED_RETURN_IF_ERROR(context.cpu.FillDevice(tasks, addresses, id, stream));
  if (!weights.from_lock()) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(const auto checksums,
                            context.cpu.HashDevice(tasks, addresses, id, stream));
  return CheckAgainstLock(weights, tasks, CrcsOf(checksums), context);
}

absl::StatusOr<std::vector<Statistics>> Measure(const Weights& weights, uint64_t bins,
                                                const Context& context) {
  SAMESEED_RETURN_IF_ERROR(CheckBins(bins));
  SAMESEED_RETURN_IF_ERROR(CheckAgainstLock(weights, weights.tasks(), {}, context));
  return context.generator.Measure(weights.tasks(), bins, context.progress("measuring"));
}

}  // namespace sameseed
