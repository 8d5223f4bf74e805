// The raw CRC-64 (see core/format/crc64.h) of host memory.
#ifndef SAMESEED_CORE_BACKEND_RAW_CRC_H_
#define SAMESEED_CORE_BACKEND_RAW_CRC_H_

#include <cstdint>

namespace sameseed {

// Continues the raw CRC `before` over `size` bytes.
uint64_t RawCrc(uint64_t before, const uint8_t* bytes, uint64_t size);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_RAW_CRC_H_
