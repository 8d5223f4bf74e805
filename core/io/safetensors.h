// The safetensors format: the header's length in 8 bytes, a JSON header, then the tensors' bytes.
#ifndef SAMESEED_CORE_IO_SAFETENSORS_H_
#define SAMESEED_CORE_IO_SAFETENSORS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/io/header.h"

namespace sameseed {

// The most that the safetensors library will read.
inline constexpr uint64_t kMaxSafetensorsHeader = 100000000;

// Tensors that are slices say so in the metadata, so that the files of all ranks can be verified.
absl::StatusOr<FileHeader> SafetensorsHeader(absl::Span<const Task> tasks);

// At least as much as a task adds to a file, its share of the header included.
uint64_t SafetensorsSizeBound(const Task& task);

// `json` is the header, without its length. Checks that the tensors fill the file exactly.
absl::StatusOr<std::vector<StoredSlice>> ParseSafetensors(absl::string_view json,
                                                          uint64_t file_size);

// From the "weight_map" of a Hugging Face index: each tensor's name, and its file's.
absl::StatusOr<std::vector<std::pair<std::string, std::string>>> ParseIndex(absl::string_view json);

// The key of a slice's metadata is this and then its name. The value is "SHAPE;SLICE;OWNED".
inline constexpr absl::string_view kPartKey = "sameseed.part:";

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_SAFETENSORS_H_
