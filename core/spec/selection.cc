#include "core/spec/selection.h"

#include "absl/container/flat_hash_map.h"
#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

absl::Status AppendChosen(const Model::Tensor& tensor, const Choice& choice,
                          std::vector<Task>& tasks) {
  const std::shared_ptr<const Plan> plan =
      tensor.tie ? std::make_shared<Plan>(tensor.plan->Renamed(tensor.name)) : tensor.plan;
  Slice slice = choice.shard ? choice.shard->Of(plan->shape()) : Whole(plan->shape());
  if (choice.slice) {
    SAMESEED_ASSIGN_OR_RETURN(slice,
                              At(Label(tensor.name), At("slice", choice.slice->Of(plan->shape()))));
  }
  SAMESEED_RETURN_IF_ERROR(At(
      Label(tensor.name), At(choice.shard ? "shard" : "slice", plan->encoding().CheckCut(slice))));
  AppendTasks(plan, slice, !choice.shard || choice.shard->CarriesShare(plan->shape()), tasks);
  return Allowance::Charge(2 * sizeof(Task) * (plan->encoding().parts().size() - 1));
}

}  // namespace

absl::StatusOr<Selection> Selection::Of(const Model& model, const Choice& choice) {
  std::vector<const Model::Tensor*> chosen;
  absl::flat_hash_map<const Plan*, const Model::Tensor*> stored_as;
  for (const Model::Tensor& tensor : model.tensors) {
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(sizeof(Task)));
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
    selection.origins.resize(selection.tasks.size(), {tensor, holder != tensor});
  }
  for (const Model::Computed& buffer : model.computed) {
    if (choice.only.Matches(buffer.name)) selection.computed.push_back(&buffer);
  }
  return selection;
}

std::vector<Selection::Row> Selection::Rows() const {
  // The parts of a tensor follow one another, so its first task leads to the others.
  absl::flat_hash_map<const Plan*, size_t> first_of_plan;
  absl::flat_hash_map<absl::string_view, size_t> first_of_name;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (origins[i].repeat || tasks[i].part != Part::kValues) continue;
    first_of_plan.emplace(origins[i].tensor->plan.get(), i);
    if (!ties.empty()) first_of_name.emplace(tasks[i].name, i);
  }
  std::vector<Row> rows;
  rows.reserve(tasks.size() + ties.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    const size_t first = first_of_plan.at(origins[i].tensor->plan.get());
    rows.push_back({tasks[i].name, first + static_cast<size_t>(tasks[i].part), origins[i].repeat});
  }
  for (const auto& [name, target] : ties) {
    const size_t first = first_of_name.at(target);
    const Encoding encoding = tasks[first].encoding();
    for (const Part part : encoding.parts())
      rows.push_back({encoding.NameOf(part, name), first + static_cast<size_t>(part), true});
  }
  return rows;
}

std::optional<uint64_t> Selection::Recorded(size_t task) const {
  return origins[task].tensor->Recorded(tasks[task].part);
}

}  // namespace sameseed
