#include "core/spec/model.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/spec/lock.h"

namespace sameseed {
namespace {

// The name that goes with an entry's `index`th tensor.
std::string Paired(const NamePattern& pattern, uint64_t index) {
  return pattern[pattern.size() == 1 ? 0 : index];
}

class Expander {
 public:
  Expander(const Manifest& manifest, const Settings& overrides)
      : manifest_(manifest), overrides_(overrides), defaults_(overrides.Over(manifest.defaults)) {}

  absl::StatusOr<Model> Expand() {
    SAMESEED_RETURN_IF_ERROR(Reserve());
    model_.format = manifest_.format;
    model_.seed = defaults_.seed;
    for (const ManifestEntry& entry : manifest_.entries) {
      SAMESEED_RETURN_IF_ERROR(manifest_.Locate(entry, Add(entry)));
    }
    for (size_t i = 0; i < model_.tensors.size(); ++i) {
      SAMESEED_RETURN_IF_ERROR(manifest_.Locate(*origins_[i].entry, PlanNamedNorm(i)));
    }
    for (size_t i = 0; i < model_.tensors.size(); ++i) {
      SAMESEED_RETURN_IF_ERROR(manifest_.Locate(*origins_[i].entry, FollowTie(i)));
      SAMESEED_RETURN_IF_ERROR(manifest_.Locate(*origins_[i].entry, ClaimScalesNames(i)));
    }
    std::erase_if(model_.tensors,
                  [](const Model::Tensor& computed) { return computed.plan == nullptr; });
    SAMESEED_RETURN_IF_ERROR(At(manifest_.source, CheckSettingsHadEffect()));
    return std::move(model_);
  }

 private:
  struct Origin {
    const ManifestEntry* entry;
    uint64_t index;  // Among the entry's names.
  };

  // Also keeps the tensors from moving, so that `positions_` can view their names.
  absl::Status Reserve() {
    NameCounter names;
    for (const ManifestEntry& entry : manifest_.entries) {
      SAMESEED_RETURN_IF_ERROR(manifest_.Locate(entry, names.Add(entry.names, entry.key)));
    }
    model_.tensors.reserve(names.count());
    positions_.reserve(names.count());
    return absl::OkStatus();
  }

  absl::StatusOr<Plan> Build(const ManifestEntry& entry, const SpecBuilder& spec,
                             std::string name) {
    SAMESEED_ASSIGN_OR_RETURN(Plan plan,
                              spec.Build(std::move(name), defaults_, manifest_.format, &budget_));
    if (manifest_.is_lock && entry.scale_crc64.has_value() != plan.encoding().scaled()) {
      return BadInput("scale_crc64: a lock has one for each scaled tensor, and for no other");
    }
    if (manifest_.is_lock &&
        entry.global_scale_crc64.has_value() != plan.encoding().has_global_scale()) {
      return BadInput("global_scale_crc64: a lock has one for each nvfp4 tensor, and for no other");
    }
    return plan;
  }

  absl::Status Add(const ManifestEntry& entry) {
    const bool as_locked = entry.spec.settings.seed || defaults_.seed == manifest_.defaults.seed;
    std::optional<Plan> shared;
    for (uint64_t i = 0, count = entry.names.size(); i < count; ++i) {
      Model::Tensor& tensor = model_.tensors.emplace_back();
      tensor.name = entry.names[i];
      origins_.push_back({&entry, i});
      const auto [first, fresh] = positions_.emplace(tensor.name, origins_.size() - 1);
      if (!fresh) {
        return BadInput("duplicate name ", Excerpt(tensor.name), ", first given on line ",
                        origins_[first->second].entry->line);
      }
      tensor.tie = entry.same_as.has_value();
      if (as_locked) {
        tensor.crc64 = entry.crc64;
        tensor.scale_crc64 = entry.scale_crc64;
        tensor.global_scale_crc64 = entry.global_scale_crc64;
      }
      if (!entry.computed_dtype.empty()) {
        model_.computed.push_back(
            {tensor.name, entry.spec.shape.value_or(Shape()), entry.computed_dtype, tensor.name});
      }
      if (!entry.spec.init || entry.norm_of != nullptr) continue;
      const bool is_first = !shared || entry.varying != nullptr;
      if (entry.varying != nullptr) {
        const absl::StatusOr<SpecBuilder> spec = entry.SpecOf(i, budget_);
        const absl::StatusOr<Plan> plan = spec.ok() ? Build(entry, *spec, "") : spec.status();
        if (!plan.ok()) return BadInput(plan.status().message(), " (for ", Label(tensor.name), ")");
        shared = *plan;
      } else if (!shared) {
        SAMESEED_ASSIGN_OR_RETURN(shared, Build(entry, entry.spec, ""));
      }
      // Each further name has its own copy of the sources, though not of the patches.
      SAMESEED_RETURN_IF_ERROR(
          budget_.Keep(is_first ? 0 : std::max<size_t>(shared->values().source_count(), 4) - 4));
      const uint64_t stream =
          entry.spec.stream
              ? *entry.spec.stream
              : StreamOf(entry.stream_name ? Paired(*entry.stream_name, i) : tensor.name);
      tensor.plan = std::make_shared<Plan>(shared->Renamed(tensor.name, stream));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> Find(const std::string& name) const {
    if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
    return BadInput("there is no tensor ", Excerpt(name), DidYouMean(name, model_.Names()));
  }

  // The plan holds all of the other tensor's spec, so that it can be locked or sent without it.
  absl::Status PlanNamedNorm(size_t position) {
    const auto [entry, index] = origins_[position];
    if (entry->norm_of == nullptr) return absl::OkStatus();
    SAMESEED_ASSIGN_OR_RETURN(const size_t named,
                              At("norm: of", Find(Paired(*entry->norm_of, index))));
    SAMESEED_RETURN_IF_ERROR(FollowTie(named));
    const std::shared_ptr<const Plan> of = model_.tensors[named].plan;
    if (of == nullptr) return BadInput("norm: of: must be a tensor with an init of its own");
    SAMESEED_RETURN_IF_ERROR(budget_.Spend(of->size_bound() / 256));
    SAMESEED_ASSIGN_OR_RETURN(SpecBuilder spec, entry->SpecOf(index, budget_));
    if (auto* norm = spec.init ? std::get_if<init::Norm>(&*spec.init) : nullptr)
      norm->of = {of, &of->spec()};
    spec.settings.seed = of->spec().sequence.seed;
    spec.stream = of->spec().sequence.stream;
    spec.offset = of->spec().sequence.offset;
    Model::Tensor& tensor = model_.tensors[position];
    SAMESEED_ASSIGN_OR_RETURN(Plan plan, Build(*entry, spec, tensor.name));
    tensor.plan = std::make_shared<Plan>(std::move(plan));
    return absl::OkStatus();
  }

  absl::Status FollowTie(size_t start) {
    std::vector<size_t> chain;
    size_t at = start;
    while (model_.tensors[at].tie && model_.tensors[at].plan == nullptr) {
      chain.push_back(at);
      if (chain.size() > model_.tensors.size()) return BadInput("same_as: the ties form a circle");
      SAMESEED_ASSIGN_OR_RETURN(
          at, At("same_as", Find(Paired(*origins_[at].entry->same_as, origins_[at].index))));
    }
    if (!chain.empty() && !origins_[at].entry->computed_dtype.empty()) {
      return BadInput("same_as: its target is a computed buffer; say computed: true here too");
    }
    for (const size_t link : chain) {
      model_.tensors[link].plan = model_.tensors[at].plan;
      model_.tensors[link].crc64 = model_.tensors[at].crc64;
      model_.tensors[link].scale_crc64 = model_.tensors[at].scale_crc64;
      model_.tensors[link].global_scale_crc64 = model_.tensors[at].global_scale_crc64;
    }
    return absl::OkStatus();
  }

  absl::Status ClaimScalesNames(size_t index) {
    const Model::Tensor& tensor = model_.tensors[index];
    if (tensor.plan == nullptr) return absl::OkStatus();
    const Encoding encoding = tensor.plan->encoding();
    for (const Part part : encoding.parts().subspan(1)) {
      const std::string name = encoding.NameOf(part, tensor.name);
      if (!positions_.contains(name) && scales_names_.insert(name).second) continue;
      return BadInput("scaling: its scales would be stored as ", Excerpt(name),
                      ", which clashes with a tensor of that name");
    }
    return absl::OkStatus();
  }

  // A setting that reaches nothing is a mistake, and silence would hide it.
  absl::Status CheckSettingsHadEffect() const {
    const auto any = [&](auto test) {
      return std::any_of(
          model_.tensors.begin(), model_.tensors.end(),
          [&](const Model::Tensor& tensor) { return test(tensor.plan->encoding()); });
    };
    if (manifest_.is_lock && any([&](Encoding encoding) {
          return !encoding.exact() &&
                 (overrides_.dtype.value_or(encoding.dtype) != encoding.dtype ||
                  overrides_.scaling.value_or(encoding.scaling) != encoding.scaling);
        })) {
      return BadInput("a lock fixes every tensor's dtype and scaling; to change them, start from ",
                      "the manifest");
    }
    const Encoding wanted = {defaults_.dtype.value_or(Dtype::kF32),
                             defaults_.scaling.value_or(Scaling::kNone)};
    const auto suits = [&](Encoding encoding) { return wanted.WithDtype(encoding.dtype).scaled(); };
    if (wanted.scaled() && (overrides_.scaling || !overrides_.dtype) && !suits(wanted) &&
        !any(suits)) {
      return BadInput("scaling: needs ", DtypesFor(wanted.scaling), ", and no tensor has ",
                      (Info(wanted.scaling).takes & ScalingInfo::kFp8) != 0 ? "one" : "it");
    }
    return absl::OkStatus();
  }

  const Manifest& manifest_;
  const Settings overrides_;
  const Settings defaults_;
  Model model_;
  std::vector<Origin> origins_;
  absl::flat_hash_map<absl::string_view, size_t> positions_;
  absl::flat_hash_set<std::string> scales_names_;
  Budget budget_;
};

}  // namespace

std::vector<absl::string_view> Model::Names() const {
  std::vector<absl::string_view> names;
  names.reserve(tensors.size());
  for (const Tensor& tensor : tensors) names.emplace_back(tensor.name);
  for (const Computed& buffer : computed) names.emplace_back(buffer.name);
  return names;
}

absl::StatusOr<Model> Model::From(const Manifest& manifest, const Settings& overrides) {
  if (!manifest.is_lock) return Expander(manifest, overrides).Expand();
  Settings as_locked = overrides;
  as_locked.seed = std::nullopt;
  SAMESEED_ASSIGN_OR_RETURN(Model model, Expander(manifest, as_locked).Expand());
  SAMESEED_RETURN_IF_ERROR(CheckSealAndDigest(manifest, model));
  if (!overrides.seed || overrides.seed == model.seed) return model;
  return Expander(manifest, overrides).Expand();
}

}  // namespace sameseed
