// A model as a layout arranges it.
#ifndef SAMESEED_CORE_SPEC_ARRANGED_MODEL_H_
#define SAMESEED_CORE_SPEC_ARRANGED_MODEL_H_

#include "absl/status/statusor.h"
#include "core/spec/layout.h"
#include "core/spec/model.h"
#include "core/syntax/name_filter.h"

namespace sameseed {

// The layout's tensors that are made from those that `only` chooses in the model. Between them they
// must hold every element of those, and none of any other. They have no recorded checksums.
absl::StatusOr<Model> Arrange(const Model& model, const Layout& layout, const NameFilter& only);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_ARRANGED_MODEL_H_
