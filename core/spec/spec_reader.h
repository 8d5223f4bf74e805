// Reading a tensor's spec from a document, with its parts and norms.
#ifndef SAMESEED_CORE_SPEC_SPEC_READER_H_
#define SAMESEED_CORE_SPEC_SPEC_READER_H_

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "core/spec/spec_builder.h"
#include "core/syntax/expression.h"
#include "core/syntax/fields.h"

namespace sameseed {

// Not thread-safe. The documents that it reads must outlive it.
class SpecReader {
 public:
  // Reads one field into `spec`. The error does not repeat the field's name. A norm that only names
  // its tensor is left without one, for the caller to find.
  absl::Status Read(absl::string_view field, const document::Node& value, SpecBuilder& spec);

  Indices indices;  // Of the tensor in hand.

 private:
  absl::Status ReadInit(const document::Node& value, std::optional<Initializer>& init);
  absl::Status ReadPart(const document::Node& value, PartBuilder& part);
  absl::Status ReadNorm(const document::Node& value, SpecBuilder& spec);
  absl::Status ReadNormalize(const document::Node& value, SpecBuilder& spec);

  // A model has many tensors but few initializers, so each is parsed once.
  absl::flat_hash_map<absl::string_view, Initializer> initializers_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_SPEC_READER_H_
