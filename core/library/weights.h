// Opening a manifest or a lock, and choosing from its tensors.
#ifndef SAMESEED_CORE_LIBRARY_WEIGHTS_H_
#define SAMESEED_CORE_LIBRARY_WEIGHTS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/spec/layout.h"
#include "core/spec/selection.h"

namespace sameseed {

struct OpenOptions {
  // Parses an option as the CLI's flag of that name does: seed, dtype, scaling, layout, slice,
  // shard, trust_lock, or only, which adds a glob each time. The error does not repeat the option's
  // name.
  absl::Status Set(absl::string_view name, absl::string_view text);

  Settings overrides;  // Of the manifest's defaults.
  std::vector<std::string> only;
  std::optional<SlicePattern> slice;
  std::optional<Shard> shard;
  bool write_ties = false;
  bool trust_lock = false;  // Take a lock that has no seal as if it had one.
  // Globs match the manifest's names, and a slice or a shard is of the layout's tensors.
  std::shared_ptr<const Layout> layout;
};

// The tensors of a model that a caller has chosen, not yet made. Immutable, and so thread-safe.
class Weights {
 public:
  // A glob that matches nothing is refused.
  static absl::StatusOr<std::shared_ptr<const Weights>> Open(const Manifest& manifest,
                                                             const OpenOptions& options = {});

  // For one side of a comparison: a glob may match only the other side, and a lock is a record that
  // overrides leave alone.
  static absl::StatusOr<std::shared_ptr<const Weights>> OpenToCompare(const Manifest& manifest,
                                                                      OpenOptions options);

  // The same choice of the same model, in a layout.
  absl::StatusOr<std::shared_ptr<const Weights>> In(std::shared_ptr<const Layout> layout) const;

  // The same choice of tensors as a framework holds them, where `dtypes` is by the name of a tensor
  // or of its tie. The result keeps only those checksums of a lock that still hold, and is no lock.
  absl::StatusOr<std::shared_ptr<const Weights>> HeldAs(
      const absl::flat_hash_map<std::string, Dtype>& dtypes) const;

  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;

  // With a layout, the model has only the chosen tensors, as that arranges them.
  const Model& model() const { return arranged_ ? *arranged_ : opened_->model; }
  bool arranged() const { return arranged_.has_value(); }

  // The model whose names the globs match.
  const Model& unarranged() const { return opened_->model; }

  const Selection& selection() const { return selection_; }
  const std::vector<Task>& tasks() const { return selection_.tasks; }
  const OpenOptions& options() const { return options_; }

  // What messages call the manifest, and the file that it came from, if any.
  const std::string& label() const { return opened_->label; }
  const std::string& path() const { return opened_->path; }

  bool from_lock() const { return opened_->from_lock; }

  // Whether it is from a lock, some of whose checksums are for another seed than the caller's.
  bool is_reseeded() const { return opened_->reseeded; }

  // Whether it is from a lock with no seal, whose specs may not be those of its checksums.
  bool needs_proof() const { return from_lock() && !opened_->sealed && !options_.trust_lock; }

  // A lock is of whole tensors, as the manifest has them.
  absl::Status CheckLockable() const;

  // The lock's tensor of this name. Null if there is none, or no lock.
  const Model::Tensor* FindLocked(absl::string_view name) const;

 private:
  // What does not depend on the choice, and so is shared by every layout of it.
  struct Opened {
    Model model;
    std::string label;
    std::string path;
    bool from_lock = false;
    bool sealed = false;
    bool reseeded = false;
    absl::flat_hash_map<absl::string_view, const Model::Tensor*> locked;
  };

  Weights() = default;
  static absl::StatusOr<std::shared_ptr<const Weights>> Make(const Manifest& manifest,
                                                             const OpenOptions& options,
                                                             bool each_must_match);
  static absl::StatusOr<std::shared_ptr<const Weights>> Choose(std::shared_ptr<const Opened> opened,
                                                               OpenOptions options,
                                                               bool each_must_match);

  std::shared_ptr<const Opened> opened_;
  std::optional<Model> arranged_;
  Selection selection_;
  OpenOptions options_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_LIBRARY_WEIGHTS_H_
