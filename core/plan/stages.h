// From a spec to its values, a stage at a time.
#ifndef SAMESEED_CORE_PLAN_STAGES_H_
#define SAMESEED_CORE_PLAN_STAGES_H_

#include "absl/status/statusor.h"
#include "core/plan/budget.h"
#include "core/plan/values.h"
#include "core/spec/tensor_spec.h"

namespace sameseed {

// Also puts the spec in its one resolved form. Its encoding plays no part. Errors begin with the
// name of the field at fault. Call it in the default floating-point environment.
absl::StatusOr<Values> ValuesOf(TensorSpec& spec, Budget& budget);

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_STAGES_H_
