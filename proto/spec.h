// A plan to and from the message of its spec.
#ifndef SAMESEED_PROTO_SPEC_H_
#define SAMESEED_PROTO_SPEC_H_

#include "absl/status/statusor.h"
#include "core/plan/plan.h"
#include "sameseed/v1/sameseed.pb.h"

namespace sameseed::wire {

// Errors begin with the field's name.
absl::StatusOr<Plan> FromProto(const v1::TensorSpec& message, uint32_t format, Budget& budget);

// Empty if it is unspecified.
absl::StatusOr<std::optional<Dtype>> FromProto(v1::Dtype dtype);
absl::StatusOr<Scaling> FromProto(v1::Scaling scaling);

void ToProto(const Plan& plan, v1::TensorSpec& message);

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_SPEC_H_
