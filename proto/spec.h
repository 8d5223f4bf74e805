// Plans from the messages of their specs.
#ifndef SAMESEED_PROTO_SPEC_H_
#define SAMESEED_PROTO_SPEC_H_

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/plan/arrangement.h"
#include "core/spec/spec_builder.h"
#include "sameseed/v1/sameseed.pb.h"

namespace sameseed::wire {

// Plans the specs of one request, within one budget. Arranged tensors that name equal sources get
// the same plans for them, and so share their tables and their search for a global scale.
class SpecPlanner {
 public:
  explicit SpecPlanner(uint32_t format) : format_(format) {}

  // Errors begin with the field's name.
  absl::StatusOr<Plan> PlanOf(const v1::TensorSpec& message);

 private:
  absl::StatusOr<Plan> PlanOf(const v1::TensorSpec& message, SpecBuilder spec);
  absl::StatusOr<Initializer> ArrangedOf(const v1::Initializer::Arranged& message);

  const uint32_t format_;
  Budget budget_;
  absl::flat_hash_map<std::string, std::shared_ptr<const Plan>> sources_;        // By their bytes.
  absl::flat_hash_map<std::string, std::shared_ptr<const Arrangement>> amaxes_;  // By expression.
};

// Empty if it is unspecified.
absl::StatusOr<std::optional<Dtype>> FromProto(v1::Dtype dtype);
absl::StatusOr<Scaling> FromProto(v1::Scaling scaling);

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_SPEC_H_
