#include "core/check/model_or_files.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/work.h"

namespace sameseed {
namespace {

// An npy file stores no name, so a lone one stands for the other side's lone tensor.
void AdoptName(ModelOrFiles& side, const ModelOrFiles& other) {
  const std::optional<std::string> name = other.OnlyName();
  if (side.weights != nullptr || side.files.named || side.files.tensors.size() != 1 || !name)
    return;
  auto node = side.files.tensors.extract(side.files.tensors.begin());
  node.key() = *name;
  side.files.tensors.insert(std::move(node));
}

// Files may store a chosen tensor under a tied name that --only leaves out.
void AdoptTies(ModelOrFiles& side, const ModelOrFiles& other, const NameFilter& only) {
  if (side.weights != nullptr || other.weights == nullptr || other.weights->arranged()) return;
  std::map<std::string, StoredTensor>& stored = side.files.tensors;
  absl::flat_hash_map<const Plan*, const std::string*> left_out;
  for (const Model::Tensor& tensor : other.weights->model().tensors) {
    if (!only.Matches(tensor.name) && stored.contains(tensor.name)) {
      left_out.emplace(tensor.plan.get(), &tensor.name);
    }
  }
  const Selection& selection = other.weights->selection();
  for (size_t i = 0; i < selection.tasks.size(); ++i) {
    const Task& task = selection.tasks[i];
    const auto tied = left_out.find(selection.origins[i].tensor->plan.get());
    if (tied == left_out.end()) continue;
    const auto found = stored.find(task.encoding().NameOf(task.part, *tied->second));
    if (found != stored.end()) stored.emplace(task.name, found->second);
  }
}

// Two files that hold the same slice of a tensor, as those of one rank do, are compared on that.
void AdoptSlices(WeightFiles& first, WeightFiles& second) {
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

// One rank's files are compared with that rank's slices, whether or not they say which they hold.
absl::Status AdoptShard(WeightFiles& files, const ModelOrFiles& other) {
  if (other.weights == nullptr || !other.weights->selection().sliced) return absl::OkStatus();
  absl::flat_hash_map<absl::string_view, const Slice*> wanted;
  for (const Task& task : other.weights->tasks()) wanted[task.name] = &task.region.slice;
  for (auto& [name, tensor] : files.tensors) {
    Region& region = tensor.slices[0].region;
    const auto asked = wanted.find(name);
    if (tensor.slices.size() > 1)
      return BadInput(Label(name),
                      ": several files hold it; give one rank's, or no slice or shard");
    if (asked != wanted.end() && !region.whole() && region.slice != *asked->second) {
      return Mismatch(absl::StrCat(Label(name), ": the file holds [", FormatSlice(region.slice),
                                   "] of it, not [", FormatSlice(*asked->second), "]"));
    }
    region = Region::All(region.dtype, LocalShape(region.slice));
  }
  return absl::OkStatus();
}

// Scales go with their tensors. Under a layout, the globs have already chosen the files' names.
void KeepChosen(ModelOrFiles& side, const ModelOrFiles& other, const NameFilter& only) {
  if (only.empty()) return;
  const bool arranged = other.weights != nullptr && other.weights->arranged();
  absl::flat_hash_set<absl::string_view> names;
  if (arranged) {
    for (const absl::string_view name : other.weights->model().Names()) names.insert(name);
  }
  const auto chosen = [&](absl::string_view name) {
    return arranged ? names.contains(name) : only.Matches(name);
  };
  const auto dtype_of = [](const StoredTensor& tensor) { return tensor.slices[0].region.dtype; };
  std::map<std::string, StoredTensor>& stored = side.files.tensors;
  absl::flat_hash_set<std::string> kept;
  for (const auto& [name, tensor] : stored) {
    if (!chosen(name)) continue;
    kept.insert(name);
    // Pairs of 4-bit values are told from other bytes by having scales of one byte each.
    const std::vector<std::string> scales = NamesOfScales(name, dtype_of(tensor));
    const auto is_a_byte = [&](const std::string& each) {
      const auto found = stored.find(each);
      return found != stored.end() && Info(dtype_of(found->second)).bits == 8;
    };
    if (dtype_of(tensor) != Dtype::kU8 || std::ranges::any_of(scales, is_a_byte))
      kept.insert(scales.begin(), scales.end());
  }
  std::erase_if(stored, [&](const auto& entry) { return !kept.contains(entry.first); });
}

std::vector<absl::string_view> NamesOf(const ModelOrFiles& side) {
  if (side.weights != nullptr) return side.weights->unarranged().Names();
  std::vector<absl::string_view> names;
  for (const auto& [name, tensor] : side.files.tensors) names.emplace_back(name);
  return names;
}

}  // namespace

bool IsTakenOnTrust(const Weights& weights) {
  return weights.from_lock() && !weights.arranged() && !weights.selection().sliced;
}

ModelOrFiles ModelOrFiles::Of(std::shared_ptr<const Weights> weights) {
  std::string label = weights->label();
  if (weights->arranged())
    absl::StrAppend(&label, " as ", weights->options().layout->source, " arranges it");
  return {std::move(label), std::move(weights)};
}

absl::StatusOr<ModelOrFiles> ModelOrFiles::OfFiles(const std::vector<std::string>& paths) {
  if (paths.empty()) return BadInput("no weight file was named");
  ModelOrFiles side = {paths.size() == 1 ? Printable(paths[0])
                                         : "the set of " + Count(paths.size(), "file")};
  SAMESEED_ASSIGN_OR_RETURN(side.files, WeightFiles::Open(paths));
  return side;
}

absl::StatusOr<ModelOrFiles> ModelOrFiles::OfPath(const std::string& path,
                                                  const OpenOptions& options) {
  if (WeightFiles::Recognizes(path)) return OfFiles({path});
  SAMESEED_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Load(path));
  SAMESEED_ASSIGN_OR_RETURN(auto weights, Weights::OpenToCompare(manifest, options));
  return Of(std::move(weights));
}

std::optional<std::string> ModelOrFiles::OnlyName() const {
  if (weights == nullptr) {
    return files.tensors.size() == 1 ? std::optional(files.tensors.begin()->first) : std::nullopt;
  }
  const std::vector<Task>& tasks = weights->tasks();
  return tasks.size() == 1 ? std::optional(tasks[0].name) : std::nullopt;
}

uint64_t ModelOrFiles::Work() const {
  return weights == nullptr || (IsTakenOnTrust(*weights) && !weights->needs_proof())
             ? 0
             : WorkOf(weights->tasks());
}

absl::Status PairUp(ModelOrFiles& expected, ModelOrFiles& actual,
                    const std::vector<std::string>& globs) {
  SAMESEED_ASSIGN_OR_RETURN(const NameFilter only, At("--only", NameFilter::Parse(globs)));
  AdoptName(actual, expected);
  AdoptName(expected, actual);
  AdoptTies(actual, expected, only);
  AdoptTies(expected, actual, only);
  AdoptSlices(expected.files, actual.files);
  std::vector<absl::string_view> names = NamesOf(expected);
  for (const absl::string_view name : NamesOf(actual)) names.push_back(name);
  SAMESEED_RETURN_IF_ERROR(only.CheckEachMatches(names));
  KeepChosen(expected, actual, only);
  KeepChosen(actual, expected, only);
  return AdoptShard(actual.files, expected);
}

}  // namespace sameseed
