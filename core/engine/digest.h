// One SHA-256 for a whole model, made from its tensors' checksums.
#ifndef SAMESEED_CORE_ENGINE_DIGEST_H_
#define SAMESEED_CORE_ENGINE_DIGEST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/backend/checksum.h"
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

// Given one checksum for each task. Slices and shards have no digest.
std::optional<std::string> Digest(const Selection& selection, absl::Span<const Checksum> checksums);

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_DIGEST_H_
