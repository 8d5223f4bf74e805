// Format 1 in the plainest way: one element at a time, with no vectors, chunks or threads. With
// core/format/, this is the reference implementation. The known answers come from it.
#ifndef SAMESEED_TESTS_SUPPORT_REFERENCE_H_
#define SAMESEED_TESTS_SUPPORT_REFERENCE_H_

#include <cstdint>
#include <vector>

#include "core/backend/checksum.h"
#include "core/spec/task.h"

namespace sameseed::reference {

using Bytes = std::vector<uint8_t>;

// The bytes of a task's whole region.
Bytes BytesOf(const Task& task);

// With liblzma's CRC.
Checksum ChecksumOf(const Region& region, const Bytes& bytes);

// The coordinates in the whole tensor, and the row-major index there, of a slice's element.
Shape CoordinatesOf(const Slice& slice, uint64_t local);
uint64_t IndexOf(const Shape& shape, const Shape& coordinates);

}  // namespace sameseed::reference

#endif  // SAMESEED_TESTS_SUPPORT_REFERENCE_H_
