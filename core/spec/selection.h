// Choosing tensors of a model, and slices of them.
#ifndef SAMESEED_CORE_SPEC_SELECTION_H_
#define SAMESEED_CORE_SPEC_SELECTION_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/spec/model.h"
#include "core/spec/task.h"
#include "core/syntax/name_filter.h"

namespace sameseed {

struct Choice {
  NameFilter only;
  std::optional<SlicePattern> slice;
  std::optional<Shard> shard;
  bool write_ties = false;
};

// The stored tensors that a choice comes to. A tie whose target is not chosen stands in for it.
struct Selection {
  struct Origin {
    const Model::Tensor* tensor;
    bool repeat;  // A tie stored beside its target, which the digest leaves out.
  };

  // One stored tensor, under one of its names.
  struct Row {
    std::string name;
    size_t task;  // A tie has the task of the tensor that it is tied to.
    bool tie;
  };

  // The model must outlive the selection.
  static absl::StatusOr<Selection> Of(const Model& model, const Choice& choice);

  // What the model's lock recorded for the whole of a task's tensor.
  std::optional<uint64_t> Recorded(size_t task) const;

  // The table that every check starts from: a row for each task, and then one for each stored
  // tensor of each tie that has no task of its own.
  std::vector<Row> Rows() const;

  std::vector<Task> tasks;
  std::vector<Origin> origins;  // One for each task.
  // Chosen ties that are not stored, each with the name that its values are stored under.
  std::vector<std::pair<std::string, std::string>> ties;
  std::vector<const Model::Computed*> computed;
  bool sliced = false;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_SELECTION_H_
