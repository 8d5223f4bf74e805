#include "core/spec/model.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/spec/task.h"

namespace sameseed {
namespace {

constexpr uint64_t kMaxTotalNameBytes = 256 << 20;

template <typename T>
std::optional<T> FirstOf(const std::optional<T>& a, const std::optional<T>& b) {
  return a ? a : b;
}

// The name that goes with an entry's `index`th tensor.
std::string Paired(const NamePattern& pattern, uint64_t index) {
  return pattern[pattern.size() == 1 ? 0 : index];
}

absl::StatusOr<Plan> PlanOf(const ManifestEntry& entry, const Settings& defaults) {
  TensorSpec spec = entry.spec;
  const std::optional<uint64_t> seed = FirstOf(entry.settings.seed, defaults.seed);
  spec.sequence.seed = seed.value_or(0);
  spec.dtype = defaults.dtype.value_or(Dtype::kF32);
  if (Info(spec.dtype).is_fp8() && spec.shape.size() < 2) spec.dtype = Dtype::kBf16;
  if (std::holds_alternative<init::Bits>(spec.init)) spec.dtype = Dtype::kU32;
  spec.dtype = entry.settings.dtype.value_or(spec.dtype);
  if (Info(spec.dtype).is_fp8()) spec.scaling = defaults.scaling.value_or(Scaling::kNone);
  spec.scaling = entry.settings.scaling.value_or(spec.scaling);
  SAMESEED_ASSIGN_OR_RETURN(Plan plan, MakePlan(std::move(spec)));
  if (!seed) {
    return BadInput("seed: there is no default seed; give one with --seed, or in the manifest");
  }
  return plan;
}

class Expander {
 public:
  Expander(const Manifest& manifest, const Settings& overrides)
      : manifest_(manifest),
        overrides_(overrides),
        defaults_{FirstOf(overrides.seed, manifest.defaults.seed),
                  FirstOf(overrides.dtype, manifest.defaults.dtype),
                  FirstOf(overrides.scaling, manifest.defaults.scaling)} {}

  absl::StatusOr<Model> Expand() {
    SAMESEED_RETURN_IF_ERROR(Reserve());
    model_.seed = defaults_.seed;
    for (const ManifestEntry& entry : manifest_.entries) {
      SAMESEED_RETURN_IF_ERROR(manifest_.Locate(entry, Add(entry)));
    }
    for (size_t i = 0; i < model_.tensors.size(); ++i) {
      SAMESEED_RETURN_IF_ERROR(manifest_.Locate(*origins_[i].entry, FollowTie(i)));
      SAMESEED_RETURN_IF_ERROR(manifest_.Locate(*origins_[i].entry, CheckScalesName(i)));
    }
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
    uint64_t tensors = 0;
    uint64_t name_bytes = 0;
    for (const ManifestEntry& entry : manifest_.entries) {
      tensors = SaturatingAdd(tensors, entry.names.size());
      if (tensors > kMaxTensors) {
        return manifest_.Locate(entry,
                                BadInput("the model is over the limit of 1,000,000 tensors"));
      }
      name_bytes += entry.names.size() * entry.key.size();
      if (name_bytes > kMaxTotalNameBytes) {
        return manifest_.Locate(entry, BadInput("the names are over the limit of 256 MiB in all"));
      }
    }
    model_.tensors.reserve(tensors);
    positions_.reserve(tensors);
    return absl::OkStatus();
  }

  absl::Status Add(const ManifestEntry& entry) {
    Plan shared;
    if (!entry.same_as) {
      SAMESEED_ASSIGN_OR_RETURN(shared, PlanOf(entry, defaults_));
      if (manifest_.is_lock &&
          entry.scale_crc64.has_value() != (shared.scaling != Scaling::kNone)) {
        return BadInput("scale_crc64: a lock has one for each scaled tensor, and for no other");
      }
    }
    const bool as_locked = entry.settings.seed || defaults_.seed == manifest_.defaults.seed;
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
      if (tensor.tie) continue;
      auto plan = std::make_shared<Plan>(shared);
      plan->name = tensor.name;
      plan->sequence.stream =
          entry.stream ? *entry.stream
                       : StreamOf(entry.stream_name ? Paired(*entry.stream_name, i) : tensor.name);
      tensor.plan = std::move(plan);
      if (as_locked) {
        tensor.crc64 = entry.crc64;
        tensor.scale_crc64 = entry.scale_crc64;
      }
    }
    return absl::OkStatus();
  }

  absl::Status FollowTie(size_t start) {
    std::vector<size_t> chain;
    size_t at = start;
    while (model_.tensors[at].plan == nullptr) {
      chain.push_back(at);
      if (chain.size() > model_.tensors.size()) return BadInput("same_as: the ties form a circle");
      const std::string target = Paired(*origins_[at].entry->same_as, origins_[at].index);
      const auto found = positions_.find(target);
      if (found == positions_.end()) {
        return BadInput("same_as: there is no tensor ", Excerpt(target),
                        DidYouMean(target, model_.Names()));
      }
      at = found->second;
    }
    for (const size_t link : chain) {
      model_.tensors[link].plan = model_.tensors[at].plan;
      model_.tensors[link].crc64 = model_.tensors[at].crc64;
      model_.tensors[link].scale_crc64 = model_.tensors[at].scale_crc64;
    }
    return absl::OkStatus();
  }

  absl::Status CheckScalesName(size_t index) const {
    const Model::Tensor& tensor = model_.tensors[index];
    if (tensor.plan->scaling == Scaling::kNone) return absl::OkStatus();
    const std::string name = ScalesName(tensor.name, tensor.plan->scaling);
    if (!positions_.contains(name)) return absl::OkStatus();
    return BadInput("scaling: its scales would be stored as ", Excerpt(name),
                    ", which clashes with a tensor of that name");
  }

  // A setting that reaches nothing is a mistake, and silence would hide it.
  absl::Status CheckSettingsHadEffect() const {
    const auto any = [&](auto test) {
      return std::any_of(model_.tensors.begin(), model_.tensors.end(),
                         [&](const Model::Tensor& tensor) { return test(*tensor.plan); });
    };
    if (manifest_.is_lock && any([&](const Plan& plan) {
          return !Info(plan.dtype).is_integer() &&
                 (overrides_.dtype.value_or(plan.dtype) != plan.dtype ||
                  overrides_.scaling.value_or(plan.scaling) != plan.scaling);
        })) {
      return BadInput("a lock fixes every tensor's dtype and scaling; to change them, start from ",
                      "the manifest");
    }
    const bool wanted = defaults_.scaling.value_or(Scaling::kNone) != Scaling::kNone &&
                        (overrides_.scaling || !overrides_.dtype);
    if (wanted && !Info(defaults_.dtype.value_or(Dtype::kF32)).is_fp8() &&
        !any([](const Plan& plan) { return Info(plan.dtype).is_fp8(); })) {
      return BadInput("scaling: needs an fp8 dtype, such as f8_e4m3fn, and no tensor has one");
    }
    return absl::OkStatus();
  }

  const Manifest& manifest_;
  const Settings overrides_;
  const Settings defaults_;
  Model model_;
  std::vector<Origin> origins_;
  absl::flat_hash_map<absl::string_view, size_t> positions_;
};

}  // namespace

std::vector<absl::string_view> Model::Names() const {
  std::vector<absl::string_view> names;
  names.reserve(tensors.size());
  for (const Tensor& tensor : tensors) names.emplace_back(tensor.name);
  return names;
}

absl::StatusOr<Model> Model::From(const Manifest& manifest, const Settings& overrides) {
  return Expander(manifest, overrides).Expand();
}

}  // namespace sameseed
