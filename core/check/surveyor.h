// Reads weights for an audit.
#ifndef SAMESEED_CORE_CHECK_SURVEYOR_H_
#define SAMESEED_CORE_CHECK_SURVEYOR_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/check/survey.h"
#include "core/library/context.h"
#include "core/library/weights.h"

namespace sameseed {

// For a tensor that is held in this dtype. It may have been drawn in the plan's, and then cast.
Precision PrecisionOf(const Plan& plan, Dtype dtype);

// Whether no constant has any part in its values.
bool IsWhollyRandom(const Source& source);

// For one thread at a time. Surveyors of the same weights agree, on any machine, so one may judge
// the surveys of others.
class Surveyor {
 public:
  // Copies some elements of a slice, by their indices within it. It is called from many threads.
  using Reader = std::function<absl::Status(Range local, uint8_t* out)>;

  explicit Surveyor(std::shared_ptr<const Weights> weights);

  const Weights& weights() const { return *weights_; }

  // The plan of a chosen tensor, by any of its names. Null for another name.
  std::shared_ptr<const Plan> PlanOf(absl::string_view name) const;

  // Nothing is read of a tensor that is not the model's, or that has another shape there.
  absl::StatusOr<Survey> Look(std::string name, std::string holder, const Region& region,
                              const Reader& read, const Context& context);

  // For a source that draws words, in a tensor that is held in this dtype.
  absl::StatusOr<const Expectation*> Expect(const Plan& plan, uint32_t source, Dtype dtype,
                                            const Context& context);

 private:
  const std::shared_ptr<const Weights> weights_;
  absl::flat_hash_map<absl::string_view, std::shared_ptr<const Plan>> plans_;
  double run_entropy_ = 0;  // The bits that a Mark's run must have.
  std::map<std::string, Expectation> expectations_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_SURVEYOR_H_
