#include "core/check/verify.h"

#include <algorithm>
#include <filesystem>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/check/computed.h"
#include "core/check/explain.h"
#include "core/check/folders_model.h"
#include "core/library/generate.h"

namespace sameseed {
namespace {

void NoteProblem(const absl::Status& status, Verdict& verdict) {
  if (!status.ok()) verdict.problems.emplace_back(status.message());
}

// The checksums are those that a lock recorded, unless `regenerate`.
absl::StatusOr<Inventory> InventoryOf(const Weights& weights, bool regenerate,
                                      const Context& context) {
  const Selection& selection = weights.selection();
  for (size_t i = 0; i < selection.tasks.size(); ++i) regenerate |= !selection.Recorded(i);
  if (!regenerate)
    return Inventory::Of(selection, [&](size_t i) { return selection.Recorded(i).value_or(0); });
  SAMESEED_ASSIGN_OR_RETURN(
      const std::vector<Checksum> checksums,
      context.generator.Generate(selection.tasks, nullptr, context.progress("hashing")));
  return Inventory::Of(selection, [&](size_t i) { return checksums[i].crc64; });
}

absl::StatusOr<Inventory> InventoryOf(const ModelOrFiles& side, const Context& context) {
  if (side.weights == nullptr)
    return Inventory::Of(side.files, context.cpu.team(), context.progress("reading"));
  return InventoryOf(*side.weights, !IsTakenOnTrust(*side.weights), context);
}

// A lock that fails its proof is a problem in the verdict, and no error.
absl::Status Prove(const Weights& weights, absl::Span<const Task> tasks, const Context& context,
                   Verdict& verdict) {
  absl::Status status = CheckAgainstLock(weights, tasks, {}, context);
  if (!absl::IsFailedPrecondition(status)) return status;
  NoteProblem(status, verdict);
  return absl::OkStatus();
}

// The tasks of `ours` that the other model describes differently, and yet with the same checksum.
std::vector<Task> Suspects(const Inventory& ours, const Inventory& theirs) {
  std::vector<Task> tasks;
  for (const Difference& difference : Compare(ours, theirs, Equality::kSpecs).differences) {
    if (difference.kind != Difference::kChanged) continue;
    const Inventory::Entry& entry = ours.entries.at(difference.name);
    if (entry.crc64 == theirs.entries.at(difference.name).crc64) tasks.push_back(*entry.task);
  }
  return tasks;
}

// Keeps the differences that the verdict already has.
void AddComparison(Comparison comparison, Verdict& verdict) {
  std::vector<Difference>& differences = verdict.comparison.differences;
  std::ranges::move(comparison.differences, std::back_inserter(differences));
  std::ranges::stable_sort(differences, {}, &Difference::name);
  verdict.comparison.matching = comparison.matching;
}

absl::Status ExplainEach(const Inventory& expected, const Inventory& actual, const Context& context,
                         std::vector<Difference>& differences) {
  const Progress progress = context.progress("comparing");
  const auto bytes_of = [&](const Difference& difference) -> uint64_t {
    if (difference.fields.empty()) return 0;
    const Inventory::Entry& entry = expected.entries.at(difference.name);
    return BytesOf(entry.dtype, Elements(entry.shape));
  };
  uint64_t total = 0;
  uint64_t done = 0;
  for (const Difference& difference : differences) total += bytes_of(difference);
  for (Difference& difference : differences) {
    if (difference.fields.empty()) continue;
    SAMESEED_RETURN_IF_ERROR(Explain(expected.entries.at(difference.name),
                                     actual.entries.at(difference.name), context.generator,
                                     difference));
    if (progress) SAMESEED_RETURN_IF_ERROR(progress(done += bytes_of(difference), total));
  }
  return absl::OkStatus();
}

std::string FormatSeed(std::optional<uint64_t> seed) { return seed ? absl::StrCat(*seed) : "none"; }

}  // namespace

absl::StatusOr<Verdict> Diff(ModelOrFiles expected, ModelOrFiles actual,
                             const std::vector<std::string>& only, const Context& context) {
  Verdict verdict = {expected.label, actual.label};
  SAMESEED_RETURN_IF_ERROR(PairUp(expected, actual, only));
  for (const auto& [side, other] : {std::pair(&expected, &actual), std::pair(&actual, &expected)}) {
    if (side->weights == nullptr) continue;
    if (other->weights != nullptr) {
      CompareComputed(*side->weights, *other->weights, side == &actual, verdict);
    } else {
      CompareComputed(*side->weights, other->files, side == &actual, verdict);
    }
  }
  SAMESEED_ASSIGN_OR_RETURN(const Inventory before, InventoryOf(expected, context));
  SAMESEED_ASSIGN_OR_RETURN(const Inventory after, InventoryOf(actual, context));
  for (const auto& [side, ours, theirs] :
       {std::tuple(&expected, &before, &after), std::tuple(&actual, &after, &before)}) {
    if (side->weights == nullptr) continue;
    // Two models are compared as they are written down, except where that looks like an edit.
    const bool as_written = theirs->is_model && IsTakenOnTrust(*side->weights);
    if (as_written && !side->weights->needs_proof()) continue;
    SAMESEED_RETURN_IF_ERROR(Prove(*side->weights,
                                   as_written ? Suspects(*ours, *theirs) : side->weights->tasks(),
                                   context, verdict));
  }
  Comparison comparison = Compare(before, after, Equality::kBytes);
  SAMESEED_RETURN_IF_ERROR(ExplainEach(before, after, context, comparison.differences));
  AddComparison(std::move(comparison), verdict);
  // A tie and a copy hold equal bytes, but count differently in a digest.
  if (!verdict.ok() || !after.is_model || before.digest == after.digest)
    verdict.digest = before.digest;
  return verdict;
}

absl::StatusOr<std::pair<ModelOrFiles, ModelOrFiles>> SidesToVerify(
    std::shared_ptr<const Weights> weights, const std::vector<std::string>& files,
    absl::StatusOr<ModelOrFiles> opened) {
  SAMESEED_ASSIGN_OR_RETURN(ModelOrFiles actual, std::move(opened));
  if (const auto path = LayoutIn(files[0]); path && files.size() == 1 && !weights->arranged()) {
    SAMESEED_ASSIGN_OR_RETURN(Layout layout, Layout::Load(*path));
    SAMESEED_ASSIGN_OR_RETURN(weights, weights->In(std::make_shared<Layout>(std::move(layout))));
  }
  return std::pair(ModelOrFiles::Of(std::move(weights)), std::move(actual));
}

absl::StatusOr<Verdict> Verify(std::shared_ptr<const Weights> weights,
                               const std::vector<std::string>& files, const Context& context) {
  const std::vector<std::string> only = weights->options().only;
  SAMESEED_ASSIGN_OR_RETURN(auto sides,
                            SidesToVerify(std::move(weights), files, ModelOrFiles::OfFiles(files)));
  return Diff(std::move(sides.first), std::move(sides.second), only, context);
}

absl::StatusOr<std::string> DefaultLockPath(const Weights& weights) {
  if (weights.path().empty() || weights.path() == "/dev/stdin")
    return BadInput("the model is from no file, so name the lock to check");
  if (weights.from_lock()) return weights.path();
  return std::filesystem::path(weights.path()).replace_extension(".lock").string();
}

absl::StatusOr<LockVerdict> CheckLock(const Weights& weights, const std::string& path,
                                      const Context& context) {
  SAMESEED_RETURN_IF_ERROR(weights.CheckLockable());
  LockVerdict result = {{Printable(path), weights.label().empty() ? "the flags" : weights.label()}};
  Verdict& verdict = result.verdict;
  if (std::error_code ignored; path != "-" && !std::filesystem::exists(path, ignored)) {
    verdict.problems.push_back(verdict.expected + ": the lock is missing");
    return result;
  }
  SAMESEED_ASSIGN_OR_RETURN(const Manifest lock, Manifest::Load(path));
  if (!lock.is_lock) return BadInput(lock.source, ": is a manifest, not a lock");
  const auto opened = Weights::OpenToCompare(lock, weights.options());
  if (absl::IsFailedPrecondition(opened.status())) {
    NoteProblem(opened.status(), verdict);
    result.all_chosen = weights.options().only.empty();
    return result;
  }
  SAMESEED_ASSIGN_OR_RETURN(const auto locked, opened);
  const Selection& chosen = locked->selection();
  const auto is_values = [](const Task& task) { return task.part == Part::kValues; };
  result.all_chosen = std::ranges::count_if(chosen.tasks, is_values) + chosen.ties.size() +
                          chosen.computed.size() ==
                      locked->model().Names().size();
  if (locked->model().seed != weights.model().seed) {
    verdict.problems.push_back(absl::StrCat("seed: ", FormatSeed(locked->model().seed), " -> ",
                                            FormatSeed(weights.model().seed)));
  }
  SAMESEED_ASSIGN_OR_RETURN(const Inventory expected, InventoryOf(*locked, false, context));
  SAMESEED_ASSIGN_OR_RETURN(const Inventory actual, InventoryOf(weights, true, context));
  CompareComputed(*locked, weights, false, verdict);
  CompareComputed(weights, *locked, true, verdict);
  AddComparison(Compare(expected, actual, Equality::kSpecs), verdict);
  verdict.digest = expected.digest;
  return result;
}

}  // namespace sameseed
