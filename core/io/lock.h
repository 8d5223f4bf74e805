// Writing lock files. They are manifests with a few more keys, so core/spec/manifest.h reads them.
#ifndef SAMESEED_CORE_IO_LOCK_H_
#define SAMESEED_CORE_IO_LOCK_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/spec/selection.h"

namespace sameseed {

// A plan's fields as a lock spells them, in a lock's order. A field that has no effect, or has its
// default value, is empty; the seed's default is `default_seed`.
std::vector<std::pair<absl::string_view, std::string>> LockFields(
    const Plan& plan, absl::string_view name, std::optional<uint64_t> default_seed);

// Refuses a lock that could not be read back, without taking the memory for its text.
absl::Status CheckLockSize(const Model& model, const Selection& selection);

// A lock may replace an empty file, or one whose first key is `lock`, however damaged the rest is.
absl::Status CheckLockMayReplace(const std::string& path);

// The selection is of whole tensors, and `crcs` has one entry for each of its tasks.
std::string FormatLock(const Model& model, const Selection& selection,
                       absl::Span<const uint64_t> crcs, absl::string_view digest);

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_LOCK_H_
