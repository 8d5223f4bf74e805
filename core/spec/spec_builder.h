// The one way from a tensor's fields to its plan, for manifests, flags, the proto, Python, C and
// the known answers. It holds every parser of a field and every default.
#ifndef SAMESEED_CORE_SPEC_SPEC_BUILDER_H_
#define SAMESEED_CORE_SPEC_SPEC_BUILDER_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/plan/plan.h"

namespace sameseed {

// What a tensor, a manifest or a caller may each set.
struct Settings {
  // Parses "seed", "dtype" or "scaling". Empty for any other field.
  std::optional<absl::Status> Set(absl::string_view field, absl::string_view text);

  // Takes what is not set here from `defaults`.
  Settings Over(const Settings& defaults) const;

  std::optional<uint64_t> seed;
  std::optional<Dtype> dtype;
  std::optional<Scaling> scaling;
};

// A part says where it is by a slice, of the tensor or of a view of it, or else by strides.
struct PartBuilder {
  absl::StatusOr<TensorPart> Build(const Shape& whole) const;

  std::optional<Shape> view;
  std::optional<Subscript> slice;
  std::optional<uint64_t> start;
  std::optional<Shape> shape;
  std::optional<Shape> strides;
  std::optional<Initializer> init;
  SharedList<format::Program> steps;
};

// A caller that already has a field's value sets the member, and one that has text calls Set.
struct SpecBuilder {
  // Whether Set takes a list of texts for this field. The others take exactly one.
  static bool TakesList(absl::string_view field);

  // Parses a field that is named as in a manifest. The error does not repeat the field's name,
  // since each front end spells that in its own way.
  absl::Status Set(absl::string_view field, absl::Span<const absl::string_view> texts,
                   Indices* indices = nullptr);

  // Its shape and stages alone, not yet checked.
  absl::StatusOr<TensorSpec> Draft() const;

  // `defaults` reach only the tensors that they suit: fp8, for one, is not for vectors. Errors
  // begin with the name of the field at fault.
  absl::StatusOr<Plan> Build(std::string name, const Settings& defaults = {},
                             uint32_t format = format::kVersion, Budget* budget = nullptr) const;

  std::optional<Shape> shape;
  std::optional<Initializer> init;
  SharedList<format::Program> steps;
  SharedList<PartBuilder> parts;
  SharedList<uint64_t> zero_rows;
  std::shared_ptr<const Normalize> normalize;
  Settings settings;
  std::optional<uint64_t> stream;  // By default, that of the name.
  uint64_t offset = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_SPEC_BUILDER_H_
