// From a spec to its values, a stage at a time.
#ifndef SAMESEED_CORE_SPEC_STAGES_H_
#define SAMESEED_CORE_SPEC_STAGES_H_

#include "absl/status/statusor.h"
#include "core/spec/patchwork.h"
#include "core/spec/tensor_spec.h"
#include "core/spec/values.h"

namespace sameseed {

// Also puts the spec in its one resolved form. Its encoding plays no part. Errors begin with the
// name of the field at fault. Call it in the default floating-point environment.
absl::StatusOr<Values> ValuesOf(TensorSpec& spec, Budget& budget);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_STAGES_H_
