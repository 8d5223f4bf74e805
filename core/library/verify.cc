#include "core/library/verify.h"

#include <algorithm>
#include <filesystem>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/library/computed.h"
#include "core/library/generate.h"

namespace sameseed {
namespace {

void NoteProblem(const absl::Status& status, Verdict& verdict) {
  if (!status.ok()) verdict.problems.emplace_back(status.message());
}

absl::StatusOr<Inventory> InventoryOf(const Side& side, const Context& context) {
  if (side.weights == nullptr)
    return Inventory::Of(side.files, context.cpu.team(), context.progress("reading"));
  return Inventory::Of(side.weights->selection(), context.generator, !IsTakenOnTrust(*side.weights),
                       context.progress("hashing"));
}

// Compare, keeping the differences that the verdict already has.
absl::Status AddComparison(const Inventory& expected, const Inventory& actual, Equality equality,
                           Generator& generator, const Progress& progress, Verdict& verdict) {
  const std::vector<Difference> earlier = std::move(verdict.comparison.differences);
  SAMESEED_ASSIGN_OR_RETURN(verdict.comparison,
                            Compare(expected, actual, equality, generator, progress));
  std::vector<Difference>& differences = verdict.comparison.differences;
  differences.insert(differences.end(), earlier.begin(), earlier.end());
  std::ranges::stable_sort(differences, {}, &Difference::name);
  return absl::OkStatus();
}

std::string FormatSeed(std::optional<uint64_t> seed) { return seed ? absl::StrCat(*seed) : "none"; }

}  // namespace

absl::StatusOr<Verdict> Diff(Side expected, Side actual, const std::vector<std::string>& only,
                             const Context& context) {
  Verdict verdict = {expected.label, actual.label};
  for (const auto& [side, other] : {std::pair(&expected, &actual), std::pair(&actual, &expected)}) {
    // Two models are compared as they are written down.
    if (side->weights == nullptr || (other->weights != nullptr && IsTakenOnTrust(*side->weights)))
      continue;
    const absl::Status status =
        CheckAgainstLock(*side->weights, side->weights->tasks(), {}, context);
    if (!absl::IsFailedPrecondition(status)) SAMESEED_RETURN_IF_ERROR(status);
    NoteProblem(status, verdict);
  }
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
  SAMESEED_RETURN_IF_ERROR(AddComparison(before, after, Equality::kBytes, context.generator,
                                         context.progress("comparing"), verdict));
  if (expected.weights != nullptr && !expected.weights->selection().sliced)
    verdict.digest = before.Digest();
  // A tie and a copy hold equal bytes, but count differently in a digest.
  if (verdict.ok() && actual.weights != nullptr && verdict.digest != after.Digest())
    verdict.digest.reset();
  return verdict;
}

absl::StatusOr<std::pair<Side, Side>> SidesToVerify(std::shared_ptr<const Weights> weights,
                                                    const std::vector<std::string>& files) {
  SAMESEED_ASSIGN_OR_RETURN(Side actual, Side::OfFiles(files));
  const std::filesystem::path path = std::filesystem::path(files[0]) / "sameseed.layout";
  if (std::error_code ignored;
      files.size() == 1 && !weights->arranged() && std::filesystem::exists(path, ignored)) {
    SAMESEED_ASSIGN_OR_RETURN(Layout layout, Layout::Load(path));
    SAMESEED_ASSIGN_OR_RETURN(weights, weights->In(std::make_shared<Layout>(std::move(layout))));
  }
  return std::pair(Side::Of(std::move(weights)), std::move(actual));
}

absl::StatusOr<Verdict> Verify(std::shared_ptr<const Weights> weights,
                               const std::vector<std::string>& files, const Context& context) {
  const std::vector<std::string> only = weights->options().only;
  SAMESEED_ASSIGN_OR_RETURN(auto sides, SidesToVerify(std::move(weights), files));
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
  SAMESEED_ASSIGN_OR_RETURN(const Inventory expected,
                            Inventory::Of(chosen, context.generator, false, nullptr));
  SAMESEED_ASSIGN_OR_RETURN(
      const Inventory actual,
      Inventory::Of(weights.selection(), context.generator, true, context.progress("hashing")));
  CompareComputed(*locked, weights, false, verdict);
  CompareComputed(weights, *locked, true, verdict);
  SAMESEED_RETURN_IF_ERROR(
      AddComparison(expected, actual, Equality::kSpecs, context.generator, nullptr, verdict));
  verdict.digest = expected.Digest();
  return result;
}

}  // namespace sameseed
