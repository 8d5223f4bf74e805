// Computed buffers in a comparison. Nothing here knows their values, so only their types count.
#ifndef SAMESEED_CORE_CHECK_COMPUTED_H_
#define SAMESEED_CORE_CHECK_COMPUTED_H_

#include "core/check/model_or_files.h"
#include "core/check/verdict.h"

namespace sameseed {

// Adds to the verdict the names of the model's chosen buffers, and how `other` differs in them.
// `other` is the actual side, unless `reversed`. Two models take one call each way. Files may lack
// the buffers, and lose any that they have.
void CompareComputed(const Weights& weights, const Weights& other, bool reversed, Verdict& verdict);
void CompareComputed(const Weights& weights, WeightFiles& other, bool reversed, Verdict& verdict);

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_COMPUTED_H_
