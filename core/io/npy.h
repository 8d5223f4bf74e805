// NumPy's format for one array.
#ifndef SAMESEED_CORE_IO_NPY_H_
#define SAMESEED_CORE_IO_NPY_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/io/header.h"

namespace sameseed {

inline constexpr absl::string_view kNpyMagic = "\x93NUMPY";
inline constexpr size_t kMaxNpyHeader = 1 << 16;

// Byte for byte what numpy.save writes, for a dtype that NumPy has.
absl::StatusOr<FileHeader> NpyHeader(const Task& task);

// `start` is the file's first kMaxNpyHeader bytes, or all of it. The part has no name.
absl::StatusOr<StoredSlice> ParseNpy(absl::string_view start, uint64_t file_size);

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_NPY_H_
