// A TensorSpec is what was asked for. A Plan is a spec that has been checked, and split into values
// and their encoding; nothing after it validates anything.
#ifndef SAMESEED_CORE_SPEC_PLAN_H_
#define SAMESEED_CORE_SPEC_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/spec/encoding.h"
#include "core/spec/tensor_spec.h"
#include "core/spec/values.h"

namespace sameseed {

// Immutable, and so thread-safe.
class Plan {
 public:
  // Errors begin with the name of the field at fault, as a manifest spells it.
  static absl::StatusOr<Plan> Make(TensorSpec spec, uint32_t format = format::kVersion);

  // The format whose bits it stands for.
  uint32_t format() const { return format_; }

  // The spec with its initializer resolved, to be written down or sent. Generators read `values`
  // and `encoding` instead.
  const TensorSpec& spec() const { return spec_; }

  const std::string& name() const { return spec_.name; }
  const Shape& shape() const { return spec_.shape; }
  const Values& values() const { return values_; }
  Encoding encoding() const { return {spec_.dtype, spec_.scaling}; }

  // The same plan under another name, with the same values or else those of `stream`.
  Plan Renamed(std::string name, std::optional<uint64_t> stream = std::nullopt) const;

  // The same values in another encoding, if that can hold them.
  absl::StatusOr<Plan> Encoded(Encoding encoding) const;

 private:
  Plan(uint32_t format, TensorSpec spec, Values values)
      : format_(format), spec_(std::move(spec)), values_(std::move(values)) {}

  uint32_t format_;
  TensorSpec spec_;
  Values values_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_PLAN_H_
