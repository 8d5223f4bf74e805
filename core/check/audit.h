// Could these weights, drawn by any generator, have come from this manifest? Constants must be
// equal, and draws must fit their distributions, part by part, and must not repeat each other.
// A right model fails less than once in 10,000 audits.
#ifndef SAMESEED_CORE_CHECK_AUDIT_H_
#define SAMESEED_CORE_CHECK_AUDIT_H_

#include <memory>
#include <string>
#include <vector>

#include "core/check/surveyor.h"
#include "core/check/verdict.h"

namespace sameseed {

// The verdict on all that the holders have surveyed. `label` is what to call their weights.
absl::StatusOr<Verdict> Audit(Surveyor& surveyor, const std::vector<Survey>& surveys,
                              std::string label, const Context& context);

// The same for weight files. Each path is a file, a Hugging Face index, or a folder.
absl::StatusOr<Verdict> AuditFiles(std::shared_ptr<const Weights> weights,
                                   const std::vector<std::string>& paths, const Context& context);

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_AUDIT_H_
