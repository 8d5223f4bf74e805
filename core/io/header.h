// What the header of a weight file says, in any of the formats.
#ifndef SAMESEED_CORE_IO_HEADER_H_
#define SAMESEED_CORE_IO_HEADER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "core/spec/task.h"

namespace sameseed {

// A header to write.
struct FileHeader {
  std::string bytes;
  std::vector<uint64_t> offsets;  // In the file, of each tensor that was given.
  uint64_t size = 0;              // Of the whole file. Saturates.
};

// A tensor, or one rank's slice of it, in a file that was read.
struct StoredSlice {
  std::string name;
  // A dtype that sameseed does not make is read as bytes: its region is u8 and flat.
  std::string foreign_type;
  Region region;
  uint64_t offset = 0;  // In the file.
  // Only an npy file can be either of these.
  bool big_endian = false;
  bool column_major = false;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_HEADER_H_
