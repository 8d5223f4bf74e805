#include "core/spec/selection.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

absl::Status AppendChosen(const Model::Tensor& tensor, const Choice& choice,
                          std::vector<Task>& tasks) {
  std::shared_ptr<const Plan> plan = tensor.plan;
  if (tensor.tie) {
    auto renamed = std::make_shared<Plan>(*plan);
    renamed->name = tensor.name;
    plan = std::move(renamed);
  }
  Slice slice = choice.shard ? choice.shard->Of(plan->shape) : Whole(plan->shape);
  if (choice.slice) {
    SAMESEED_ASSIGN_OR_RETURN(slice,
                              At(Label(tensor.name), At("slice", choice.slice->Of(plan->shape))));
  }
  AppendTasks(plan, slice, !choice.shard || choice.shard->CarriesShare(plan->shape), tasks);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NameFilter> NameFilter::Parse(const std::vector<std::string>& globs) {
  NameFilter filter;
  for (const std::string& typed : globs) {
    SAMESEED_ASSIGN_OR_RETURN(const NamePattern pattern, NamePattern::Parse(typed));
    if (pattern.size() > kMaxTensors) {
      return BadInput(Excerpt(typed), " is over the limit of 1,000,000 tensors");
    }
    Glob& glob = filter.globs_.emplace_back(Glob{typed, {typed}, {}});
    const bool wild = typed.find_first_of("*?[") != std::string::npos;
    for (uint64_t i = 0; i < pattern.size(); ++i) {
      glob.exact.insert(pattern[i]);
      if (wild) glob.wild.push_back(pattern[i]);
    }
  }
  return filter;
}

bool NameFilter::Glob::Matches(const std::string& name) const {
  return exact.contains(name) || std::any_of(wild.begin(), wild.end(), [&](const auto& glob) {
           return fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
         });
}

bool NameFilter::Matches(const std::string& name) const {
  return globs_.empty() || std::any_of(globs_.begin(), globs_.end(),
                                       [&](const Glob& glob) { return glob.Matches(name); });
}

absl::Status NameFilter::CheckEachMatches(const std::vector<absl::string_view>& names) const {
  for (const Glob& glob : globs_) {
    if (std::none_of(names.begin(), names.end(),
                     [&](absl::string_view name) { return glob.Matches(std::string(name)); })) {
      return BadInput("--only: no tensor matches ", Excerpt(glob.typed),
                      DidYouMean(glob.typed, names));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Selection> Selection::Of(const Model& model, const Choice& choice) {
  std::vector<const Model::Tensor*> chosen;
  absl::flat_hash_map<const Plan*, const Model::Tensor*> stored_as;
  for (const Model::Tensor& tensor : model.tensors) {
    if (!choice.only.Matches(tensor.name)) continue;
    chosen.push_back(&tensor);
    const Model::Tensor*& holder = stored_as[tensor.plan.get()];
    if (holder == nullptr || !tensor.tie) holder = &tensor;
  }

  Selection selection;
  selection.sliced = choice.slice || choice.shard;
  selection.tasks.reserve(chosen.size());
  for (const Model::Tensor* tensor : chosen) {
    const Model::Tensor* holder = stored_as[tensor->plan.get()];
    if (holder != tensor && !choice.write_ties) {
      selection.ties.emplace_back(tensor->name, holder->name);
      continue;
    }
    SAMESEED_RETURN_IF_ERROR(AppendChosen(*tensor, choice, selection.tasks));
    selection.sources.resize(selection.tasks.size(), {tensor, holder != tensor});
  }
  return selection;
}

std::optional<uint64_t> Selection::Recorded(size_t task) const {
  const Model::Tensor& tensor = *sources[task].tensor;
  return tasks[task].part == Part::kValues ? tensor.crc64 : tensor.scale_crc64;
}

}  // namespace sameseed
