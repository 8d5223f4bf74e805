// Choosing tensors of a model, and parts of them.
#ifndef SAMESEED_CORE_SPEC_SELECTION_H_
#define SAMESEED_CORE_SPEC_SELECTION_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "core/spec/model.h"
#include "core/spec/task.h"

namespace sameseed {

// Shell-style globs, which may hold {ranges}. No globs match every name.
class NameFilter {
 public:
  NameFilter() = default;
  static absl::StatusOr<NameFilter> Parse(const std::vector<std::string>& globs);

  bool Matches(const std::string& name) const;

  // Refuses a glob that matches none of `names`, since it is probably misspelt.
  absl::Status CheckEachMatches(const std::vector<absl::string_view>& names) const;

 private:
  struct Glob {
    bool Matches(const std::string& name) const;

    std::string typed;
    absl::flat_hash_set<std::string> exact;
    std::vector<std::string> wild;
  };
  std::vector<Glob> globs_;
};

struct Choice {
  NameFilter only;
  std::optional<SlicePattern> slice;
  std::optional<Shard> shard;
  bool write_ties = false;
};

// The stored tensors that a choice comes to. A tie whose target is not chosen stands in for it.
struct Selection {
  struct Source {
    const Model::Tensor* tensor;
    bool repeat;  // A tie stored beside its target, which the digest leaves out.
  };

  // The model must outlive the selection.
  static absl::StatusOr<Selection> Of(const Model& model, const Choice& choice);

  // What the model's lock recorded for the whole of a task's tensor.
  std::optional<uint64_t> Recorded(size_t task) const;

  std::vector<Task> tasks;
  std::vector<Source> sources;  // One for each task.
  // Chosen ties that are not stored, each with the name that its values are stored under.
  std::vector<std::pair<std::string, std::string>> ties;
  bool sliced = false;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_SELECTION_H_
