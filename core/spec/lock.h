// Writing and sealing locks. They are manifests with a few more keys, so core/spec/manifest.h reads
// them.
#ifndef SAMESEED_CORE_SPEC_LOCK_H_
#define SAMESEED_CORE_SPEC_LOCK_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/spec/digest.h"

namespace sameseed {

// A plan's fields as a lock spells them, in a lock's order. A field that has no effect, or has its
// default value, is empty; the seed's default is `default_seed`.
std::vector<std::pair<absl::string_view, std::string>> LockFields(
    const Plan& plan, absl::string_view name, std::optional<uint64_t> default_seed);

// Refuses a lock that could not be read back, without taking the memory for its text.
absl::Status CheckLockSize(const Model& model, const Selection& selection);

// The selection is of whole tensors.
std::string FormatLock(const Model& model, const Selection& selection, CrcOfTask crc64);

// A Mismatch unless a lock's seal, if it has one, and its digest are those of what it says. The
// model is all of the lock's, with its own seed.
absl::Status CheckSealAndDigest(const Manifest& lock, const Model& model);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_LOCK_H_
