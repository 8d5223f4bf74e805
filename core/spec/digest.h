// One SHA-256 for a whole model, made from its tensors' checksums.
#ifndef SAMESEED_CORE_SPEC_DIGEST_H_
#define SAMESEED_CORE_SPEC_DIGEST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "core/spec/selection.h"

namespace sameseed {

struct DigestEntry {
  absl::string_view name;
  Dtype dtype;
  Shape shape;
  uint64_t crc64;
};

// 64 hexadecimal digits. The entries may come in any order.
std::string Digest(std::vector<DigestEntry> entries);

// The crc64 of a selection's task, by its index.
using CrcOfTask = absl::FunctionRef<uint64_t(size_t)>;

// Slices and shards have no digest.
std::optional<std::string> Digest(const Selection& selection, CrcOfTask crc64);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_DIGEST_H_
