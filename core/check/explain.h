// Looking at the elements of two tensors whose checksums differ.
#ifndef SAMESEED_CORE_CHECK_EXPLAIN_H_
#define SAMESEED_CORE_CHECK_EXPLAIN_H_

#include <string>

#include "absl/status/status.h"
#include "core/check/compare.h"

namespace sameseed {

// Where at least one side is in files and the sizes agree, fills in `elements`, and `cause` if it
// is a cast, a transpose or a reshape. Reads each side once, in constant memory.
absl::Status Explain(const Inventory::Entry& expected, const Inventory::Entry& actual,
                     Generator& generator, Difference& difference);

// One stored element, with as many digits as tell it from its neighbours.
std::string FormatElement(Dtype dtype, const uint8_t* bytes);

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_EXPLAIN_H_
