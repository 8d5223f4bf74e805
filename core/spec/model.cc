#include "core/spec/model.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

constexpr uint64_t kMaxTotalNameBytes = 256 << 20;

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
    std::optional<Plan> shared;
    if (!entry.same_as) {
      SAMESEED_ASSIGN_OR_RETURN(shared, entry.spec.Build("", defaults_, manifest_.format));
      if (manifest_.is_lock && entry.scale_crc64.has_value() != shared->encoding().scaled()) {
        return BadInput("scale_crc64: a lock has one for each scaled tensor, and for no other");
      }
    }
    const bool as_locked = entry.spec.settings.seed || defaults_.seed == manifest_.defaults.seed;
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
      const uint64_t stream =
          entry.spec.stream
              ? *entry.spec.stream
              : StreamOf(entry.stream_name ? Paired(*entry.stream_name, i) : tensor.name);
      tensor.plan = std::make_shared<Plan>(shared->Renamed(tensor.name, stream));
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
    if (!tensor.plan->encoding().scaled()) return absl::OkStatus();
    const std::string name = tensor.plan->encoding().NameOf(Part::kScales, tensor.name);
    if (!positions_.contains(name)) return absl::OkStatus();
    return BadInput("scaling: its scales would be stored as ", Excerpt(name),
                    ", which clashes with a tensor of that name");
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
    const bool wanted = defaults_.scaling.value_or(Scaling::kNone) != Scaling::kNone &&
                        (overrides_.scaling || !overrides_.dtype);
    if (wanted && !Info(defaults_.dtype.value_or(Dtype::kF32)).is_fp8() &&
        !any([](Encoding encoding) { return Info(encoding.dtype).is_fp8(); })) {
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
