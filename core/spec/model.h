// A Model is a manifest with its defaults applied, its ranges expanded and every tensor planned.
#ifndef SAMESEED_CORE_SPEC_MODEL_H_
#define SAMESEED_CORE_SPEC_MODEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/plan.h"
#include "core/spec/manifest.h"

namespace sameseed {

struct Model {
  struct Tensor {
    // What a lock recorded for the whole of one of its stored tensors.
    std::optional<uint64_t> Recorded(Part part) const {
      return part == Part::kValues   ? crc64
             : part == Part::kScales ? scale_crc64
                                     : global_scale_crc64;
    }

    std::string name;
    std::shared_ptr<const Plan> plan;  // A tie has its target's.
    bool tie = false;
    // What a lock recorded, unless the caller has since changed the seed.
    std::optional<uint64_t> crc64;
    std::optional<uint64_t> scale_crc64;
    std::optional<uint64_t> global_scale_crc64;
  };

  // A tensor that the model's own code works out. It is in a lock, but in no digest or file of
  // ours.
  struct Computed {
    std::string name;
    Shape shape;
    absl::string_view dtype;
    std::string manifest_name;  // The same, unless a layout has renamed it.
  };

  // `overrides` replace the manifest's defaults, not what a tensor sets for itself. A lock whose
  // seal or digest does not fit what it says is a Mismatch.
  static absl::StatusOr<Model> From(const Manifest& manifest, const Settings& overrides = {});

  // Ties and computed buffers included. The views last as long as the model.
  std::vector<absl::string_view> Names() const;

  uint32_t format = format::kVersion;
  std::optional<uint64_t> seed;  // The effective default.
  std::vector<Tensor> tensors;   // In the manifest's order.
  std::vector<Computed> computed;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_MODEL_H_
