// Writing weight files and locks. Nothing appears, and nothing is replaced, unless all went well.
#ifndef SAMESEED_CORE_WRITE_WRITE_H_
#define SAMESEED_CORE_WRITE_WRITE_H_

#include <optional>
#include <string>

#include "core/library/generate.h"

namespace sameseed {

struct Written {
  Checksums checksums;
  uint64_t bytes = 0;                 // Of all the files.
  std::vector<std::string> left_out;  // Computed buffers.
};

// The path's ending picks safetensors, npy or raw bytes, and "-" is standard output. With
// `max_file_size`, it is a folder in Hugging Face's layout, where `force` replaces even files that
// OwnFiles cannot vouch for.
absl::StatusOr<Written> WriteWeights(std::shared_ptr<const Weights> model, const std::string& path,
                                     std::optional<uint64_t> max_file_size, bool force,
                                     const Context& context);

struct Locked {
  Checksums checksums;
  std::string text;
};

// Hashes whole tensors and spells out their lock, which also goes to `path` if there is one. An old
// lock is proved on the way, and may be sealed in place.
absl::StatusOr<Locked> MakeLock(const Weights& weights, const std::optional<std::string>& path,
                                const Context& context);

}  // namespace sameseed

#endif  // SAMESEED_CORE_WRITE_WRITE_H_
