// verify and diff.
#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "client/cli/progress_bar.h"
#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/arithmetic.h"
#include "core/base/text.h"

namespace sameseed::cli {
namespace {

// One side of a comparison: a model, or else files.
struct Side {
  std::vector<absl::string_view> Names() const {
    if (subject != nullptr) return subject->model.Names();
    std::vector<absl::string_view> names;
    for (const auto& [name, tensor] : files.tensors) names.emplace_back(name);
    return names;
  }

  // The name of its only tensor, if it has just one.
  std::optional<std::string> OnlyName() const {
    if (subject == nullptr) {
      return files.tensors.size() == 1 ? std::optional(files.tensors.begin()->first) : std::nullopt;
    }
    const std::vector<Task>& tasks = subject->selection.tasks;
    return tasks.size() == 1 ? std::optional(tasks[0].name) : std::nullopt;
  }

  std::string label;
  std::unique_ptr<Subject> subject;
  WeightFiles files;
};

// An npy file stores no name, so a lone one stands for the other side's lone tensor.
void AdoptName(Side& side, const Side& other) {
  const std::optional<std::string> name = other.OnlyName();
  if (side.subject != nullptr || side.files.named || side.files.tensors.size() != 1 || !name)
    return;
  auto node = side.files.tensors.extract(side.files.tensors.begin());
  node.key() = *name;
  side.files.tensors.insert(std::move(node));
}

// Files may store a chosen tensor under a tied name that --only leaves out.
void AdoptTies(Side& side, const Side& other, const NameFilter& only) {
  if (side.subject != nullptr || other.subject == nullptr) return;
  std::map<std::string, StoredTensor>& stored = side.files.tensors;
  absl::flat_hash_map<const Plan*, const std::string*> left_out;
  for (const Model::Tensor& tensor : other.subject->model.tensors) {
    if (!only.Matches(tensor.name) && stored.contains(tensor.name)) {
      left_out.emplace(tensor.plan.get(), &tensor.name);
    }
  }
  const Selection& selection = other.subject->selection;
  for (size_t i = 0; i < selection.tasks.size(); ++i) {
    const Task& task = selection.tasks[i];
    const auto tied = left_out.find(selection.origins[i].tensor->plan.get());
    if (tied == left_out.end()) continue;
    const auto found = stored.find(task.encoding().NameOf(task.part, *tied->second));
    if (found != stored.end()) stored.emplace(task.name, found->second);
  }
}

// Two files that hold the same part of a tensor, as those of one rank do, are compared on that
// part.
void AdoptParts(WeightFiles& first, WeightFiles& second) {
  for (auto& [name, tensor] : first.tensors) {
    const auto other = second.tensors.find(name);
    if (other == second.tensors.end() || tensor.slices.size() != 1 ||
        other->second.slices.size() != 1) {
      continue;
    }
    Region& a = tensor.slices[0].region;
    Region& b = other->second.slices[0].region;
    if (a.shape != b.shape || a.slice != b.slice) continue;
    for (Region* region : {&a, &b}) *region = Region::All(region->dtype, LocalShape(region->slice));
  }
}

// Scales go with their tensors.
void KeepChosen(Side& side, const NameFilter& only) {
  std::erase_if(side.files.tensors, [&](const auto& entry) {
    absl::string_view owner = entry.first;
    const bool scales =
        absl::ConsumeSuffix(&owner, "_scale_inv") || absl::ConsumeSuffix(&owner, "_scale");
    if (only.Matches(entry.first)) return false;
    if (!scales || !only.Matches(std::string(owner))) return true;
    const auto found = side.files.tensors.find(std::string(owner));
    return found == side.files.tensors.end() ||
           !sameseed::Info(found->second.slices[0].region.dtype).is_fp8();
  });
}

absl::StatusOr<Inventory> InventoryOf(const Side& side, Generator& generator, ThreadTeam& team) {
  if (side.subject == nullptr) return Inventory::Of(side.files, team, ProgressBar("reading"));
  return Inventory::Of(side.subject->selection, generator, false, ProgressBar("hashing"));
}

absl::Status CompareSides(const Flags& flags, Side& expected, Side& actual) {
  SAMESEED_ASSIGN_OR_RETURN(const Choice choice, ChoiceOf(flags));
  AdoptName(actual, expected);
  AdoptName(expected, actual);
  AdoptTies(actual, expected, choice.only);
  AdoptTies(expected, actual, choice.only);
  AdoptParts(expected.files, actual.files);
  std::vector<absl::string_view> names = expected.Names();
  for (const absl::string_view name : actual.Names()) names.push_back(name);
  SAMESEED_RETURN_IF_ERROR(choice.only.CheckEachMatches(names));

  Verdict verdict = {expected.label, actual.label};
  if (const auto name = actual.OnlyName(); flags.init && !flags.name && name && !name->empty()) {
    verdict.problems.push_back(
        absl::StrCat("the file's tensor has a name; add --name ", Quote(*name)));
  }
  uint64_t work = 0;
  for (Side* side : {&expected, &actual}) {
    KeepChosen(*side, choice.only);
    const Subject* subject = side->subject.get();
    if (subject == nullptr) continue;
    if (!subject->from_lock) work = SaturatingAdd(work, WorkOf(subject->selection.tasks));
    if (!subject->lock_problem.empty()) verdict.problems.push_back(subject->lock_problem);
  }
  SAMESEED_ASSIGN_OR_RETURN(const Source source, Source::Open(flags, work));
  SAMESEED_ASSIGN_OR_RETURN(const EngineOptions options, EngineOptionsOf(flags));
  ThreadTeam team(options.threads > 0 ? options.threads : DefaultThreads());
  SAMESEED_ASSIGN_OR_RETURN(const Inventory before, InventoryOf(expected, *source, team));
  SAMESEED_ASSIGN_OR_RETURN(const Inventory after, InventoryOf(actual, *source, team));
  SAMESEED_ASSIGN_OR_RETURN(verdict.comparison, Compare(before, after, Equality::kBytes, *source,
                                                        ProgressBar("comparing")));
  if (expected.subject != nullptr) verdict.digest = before.Digest();
  // A tie and a copy hold equal bytes, but count differently in a digest.
  if (verdict.ok() && actual.subject != nullptr && verdict.digest != after.Digest()) {
    verdict.digest.reset();
  }
  return verdict.Report(flags.json);
}

absl::StatusOr<Side> OpenSide(const std::string& path, const Flags& flags) {
  Side side = {Printable(path)};
  if (WeightFiles::Recognizes(path)) {
    SAMESEED_ASSIGN_OR_RETURN(side.files, WeightFiles::Open({path}));
    return side;
  }
  SAMESEED_ASSIGN_OR_RETURN(const Settings overrides, OverridesOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(const Choice choice, ChoiceOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Load(path));
  // A lock is a record to compare with, so the flags that replace defaults leave it alone.
  SAMESEED_ASSIGN_OR_RETURN(
      side.subject, Subject::Of(manifest, manifest.is_lock ? Settings() : overrides, choice));
  return side;
}

}  // namespace

absl::Status Verify(const Flags& flags) {
  Side expected = {flags.init ? "--init"
                              : Printable(flags.lock.value_or(flags.manifest.value_or("")))};
  SAMESEED_ASSIGN_OR_RETURN(expected.subject, Subject::Load(flags));
  Side actual = {flags.files.size() == 1 ? Printable(flags.files[0])
                                         : "the set of " + Count(flags.files.size(), "file")};
  SAMESEED_ASSIGN_OR_RETURN(actual.files, WeightFiles::Open(flags.files));
  return CompareSides(flags, expected, actual);
}

absl::Status Diff(const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(Side first, OpenSide(flags.files[0], flags));
  SAMESEED_ASSIGN_OR_RETURN(Side second, OpenSide(flags.files[1], flags));
  return CompareSides(flags, first, second);
}

}  // namespace sameseed::cli
