// Manifests and locks as they were written: parsed, but with no default applied and no range
// expanded. model.h turns one into plans.
#ifndef SAMESEED_CORE_SPEC_MANIFEST_H_
#define SAMESEED_CORE_SPEC_MANIFEST_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/spec/spec_builder.h"
#include "core/syntax/fields.h"
#include "core/syntax/name_pattern.h"

namespace sameseed {

// Layout 1 has no seal.
inline constexpr uint64_t kLockVersion = 2;

inline constexpr size_t kMaxManifestBytes = 64 << 20;
// A lock spells out every tensor, so that of a manifest within the limits can be larger.
inline constexpr size_t kMaxLockBytes = 512 << 20;

struct ManifestEntry {
  // The spec of one of its names. Each is read afresh if the entry's expressions use i, j or k.
  absl::StatusOr<SpecBuilder> SpecOf(uint64_t index, Budget& budget) const;

  std::string key;  // The name as written, ranges and all.
  NamePattern names;
  std::optional<NamePattern> same_as;

  SpecBuilder spec;                               // Of the first name.
  std::shared_ptr<const document::Node> varying;  // The entry itself, if others' may differ.
  std::optional<NamePattern> stream_name;
  std::shared_ptr<const NamePattern> norm_of;  // If its norm names a tensor.

  absl::string_view computed_dtype;  // Empty unless it is a computed buffer, of the spec's shape.

  // In a lock.
  std::optional<uint64_t> crc64;
  std::optional<uint64_t> scale_crc64;
  std::optional<uint64_t> global_scale_crc64;

  int line = 0;
  std::vector<std::pair<absl::string_view, int>> field_lines;
};

struct Manifest {
  // `source` names the text in errors, which read "source:line: tensor: field: what is wrong".
  static absl::StatusOr<Manifest> Parse(absl::string_view bytes, absl::string_view source);

  // Reads a file, or standard input for "-".
  static absl::StatusOr<Manifest> Load(const std::string& path);

  // Says where an error about `entry` belongs. One that begins with a field's name gets its line.
  absl::Status Locate(const ManifestEntry& entry, const absl::Status& error) const;

  std::string source;
  std::string path;  // Of the file that it was loaded from, if any.
  uint32_t format = format::kVersion;
  Settings defaults;
  std::vector<ManifestEntry> entries;
  bool is_lock = false;
  std::string digest;  // In a lock.
  // Model::From checks it. It is empty, and so broken, if a lock that should have one has none.
  std::optional<std::string> seal;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_MANIFEST_H_
