#include "core/library/weights.h"

#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/spec/arranged_model.h"

namespace sameseed {

absl::Status OpenOptions::Set(absl::string_view name, absl::string_view text) {
  if (const std::optional<absl::Status> status = overrides.Set(name, text)) return *status;
  if (name == "only") {
    SAMESEED_RETURN_IF_ERROR(NameFilter::Parse({std::string(text)}).status());
    only.emplace_back(text);
  } else if (name == "layout") {
    SAMESEED_ASSIGN_OR_RETURN(Layout loaded, Layout::Load(std::string(text)));
    layout = std::make_shared<Layout>(std::move(loaded));
  } else if (name == "slice") {
    SAMESEED_ASSIGN_OR_RETURN(slice, SlicePattern::Parse(text));
  } else if (name == "shard") {
    SAMESEED_ASSIGN_OR_RETURN(shard, Shard::Parse(text));
  } else if (name == "trust_lock") {
    if (!absl::SimpleAtob(text, &trust_lock)) return BadInput("must be true or false");
  } else {
    return BadInput(UnknownName(
        "option", name,
        {"seed", "dtype", "scaling", "only", "layout", "slice", "shard", "trust_lock"}));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Weights>> Weights::Open(const Manifest& manifest,
                                                             const OpenOptions& options) {
  return Make(manifest, options, /*each_must_match=*/true);
}

absl::StatusOr<std::shared_ptr<const Weights>> Weights::OpenToCompare(const Manifest& manifest,
                                                                      OpenOptions options) {
  if (manifest.is_lock) options.overrides = {};
  return Make(manifest, options, /*each_must_match=*/false);
}

absl::StatusOr<std::shared_ptr<const Weights>> Weights::Make(const Manifest& manifest,
                                                             const OpenOptions& options,
                                                             bool each_must_match) {
  if (options.slice && options.shard) return BadInput("give either --slice or --shard, not both");
  SAMESEED_ASSIGN_OR_RETURN(Model model, Model::From(manifest, options.overrides));
  const auto opened =
      std::make_shared<Opened>(Opened{std::move(model), manifest.source, manifest.path,
                                      manifest.is_lock, manifest.seal.has_value()});
  if (manifest.is_lock) {
    opened->locked.reserve(opened->model.tensors.size());
    for (const Model::Tensor& tensor : opened->model.tensors) {
      opened->locked.emplace(tensor.name, &tensor);
      opened->reseeded |= !tensor.tie && !tensor.crc64;
    }
  }
  return Choose(opened, options, each_must_match);
}

absl::StatusOr<std::shared_ptr<const Weights>> Weights::In(
    std::shared_ptr<const Layout> layout) const {
  OpenOptions options = options_;
  options.layout = std::move(layout);
  return Choose(opened_, std::move(options), /*each_must_match=*/false);
}

absl::StatusOr<std::shared_ptr<const Weights>> Weights::HeldAs(
    const absl::flat_hash_map<std::string, Dtype>& dtypes) const {
  absl::flat_hash_map<const Plan*, std::shared_ptr<const Plan>> changed;
  for (const Model::Tensor& tensor : model().tensors) {
    const auto dtype = dtypes.find(tensor.name);
    if (dtype == dtypes.end()) continue;
    const Encoding encoding = tensor.plan->EncodingHeldAs(dtype->second);
    if (encoding == tensor.plan->encoding()) continue;
    SAMESEED_ASSIGN_OR_RETURN(Plan plan, At(Label(tensor.name), tensor.plan->Encoded(encoding)));
    changed.emplace(tensor.plan.get(), std::make_shared<Plan>(std::move(plan)));
  }
  const auto opened = std::make_shared<Opened>(Opened{model(), label(), path()});
  for (Model::Tensor& tensor : opened->model.tensors) {
    if (const auto plan = changed.find(tensor.plan.get()); plan != changed.end())
      tensor = {tensor.name, plan->second, tensor.tie};
  }
  OpenOptions options = options_;
  if (std::exchange(options.layout, nullptr) != nullptr) options.only.clear();
  return Choose(opened, std::move(options), /*each_must_match=*/false);
}

absl::StatusOr<std::shared_ptr<const Weights>> Weights::Choose(std::shared_ptr<const Opened> opened,
                                                               OpenOptions options,
                                                               bool each_must_match) {
  std::shared_ptr<Weights> weights(new Weights);
  Choice choice = {{}, options.slice, options.shard, options.write_ties};
  SAMESEED_ASSIGN_OR_RETURN(choice.only, At("--only", NameFilter::Parse(options.only)));
  if (each_must_match)
    SAMESEED_RETURN_IF_ERROR(choice.only.CheckEachMatches(opened->model.Names()));
  if (options.layout != nullptr) {
    SAMESEED_ASSIGN_OR_RETURN(weights->arranged_, Arrange(opened->model, *options.layout,
                                                          std::exchange(choice.only, {})));
  }
  weights->opened_ = std::move(opened);
  weights->options_ = std::move(options);
  SAMESEED_ASSIGN_OR_RETURN(weights->selection_,
                            At(weights->label(), Selection::Of(weights->model(), choice)));
  return weights;
}

absl::Status Weights::CheckLockable() const {
  if (selection_.sliced)
    return BadInput("a lock is of whole tensors; leave the slice or shard out");
  if (arranged()) return BadInput("one lock serves every layout; leave the layout out");
  return absl::OkStatus();
}

const Model::Tensor* Weights::FindLocked(absl::string_view name) const {
  const auto found = opened_->locked.find(name);
  return found == opened_->locked.end() ? nullptr : found->second;
}

}  // namespace sameseed
