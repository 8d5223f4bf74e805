// A file that the user names is replaced, unless it is another kind of file, or an input.
#ifndef SAMESEED_CORE_IO_FILE_KIND_H_
#define SAMESEED_CORE_IO_FILE_KIND_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace sameseed {

enum class FileKind : uint8_t { kWeights, kManifest, kLock, kLayout };

// What to call each file that the output is made from, and its path.
using Inputs = std::vector<std::pair<std::string, std::string>>;

// Refuses to put a file of this kind at `path`, if that would lose something. A lock replaces only
// an empty file, or one whose first key is `lock`, however damaged the rest is.
absl::Status CheckMayReplace(const std::string& path, FileKind kind, const Inputs& inputs);

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_FILE_KIND_H_
