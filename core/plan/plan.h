// A TensorSpec is what was asked for. A Plan is a spec that has been checked, and split into values
// and their encoding; nothing after it validates anything.
#ifndef SAMESEED_CORE_PLAN_PLAN_H_
#define SAMESEED_CORE_PLAN_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/plan/budget.h"
#include "core/plan/encoding.h"
#include "core/plan/values.h"
#include "core/spec/tensor_spec.h"

namespace sameseed {

// Immutable, and so thread-safe.
class Plan {
 public:
  // Errors begin with the name of the field at fault, as a manifest spells it. Without a
  // budget, it has a whole one to itself.
  static absl::StatusOr<Plan> Make(TensorSpec spec, uint32_t format = format::kVersion,
                                   Budget* budget = nullptr);

  // The format whose bits it stands for.
  uint32_t format() const { return format_; }

  // The spec with its initializer resolved, to be written down or sent. Generators read `values`
  // and `encoding` instead.
  const TensorSpec& spec() const { return spec_; }

  const std::string& name() const { return spec_.name; }
  const Shape& shape() const { return spec_.shape; }
  const Values& values() const { return values_; }
  Encoding encoding() const { return {spec_.dtype, spec_.scaling}; }

  // What planning it takes of a budget.
  uint64_t pieces() const;

  // The SizeBound of its spec, which takes no time to ask for.
  uint64_t size_bound() const { return size_bound_ + name().size(); }

  // For generating the input of one of its sources, in f32. The spec has only a name and a shape.
  Plan OfInput(const Source& source) const;

  // The values whose amax gives its global scale, as one scaling group.
  Plan OfGlobalScale() const;

  // The same plan under another name, with the same values or else those of `stream`.
  Plan Renamed(std::string name, std::optional<uint64_t> stream = std::nullopt) const;

  // The same values in another encoding, if that can hold them.
  absl::StatusOr<Plan> Encoded(Encoding encoding) const;

  // The same values as a framework holds them, with the same scaling if the dtype can have it. The
  // integer type that packs 4-bit values stands for their own dtype.
  Encoding EncodingHeldAs(Dtype dtype) const {
    return dtype == encoding().stored_dtype() ? encoding() : encoding().WithDtype(dtype);
  }

 private:
  Plan(uint32_t format, uint64_t pieces, uint64_t size_bound, TensorSpec spec, Values values)
      : format_(format),
        pieces_(static_cast<uint32_t>(pieces)),
        size_bound_(size_bound),
        spec_(std::move(spec)),
        values_(std::move(values)) {}

  uint32_t format_;
  uint32_t pieces_;
  uint64_t size_bound_;  // Without the name.
  TensorSpec spec_;
  Values values_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_PLAN_H_
