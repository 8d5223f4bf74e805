// The algebra of CRC-64/XZ, which lets pieces be summed in any order, on any device.
//
// A CRC is a polynomial over GF(2), stored reflected: bit 63 is x^0. The "raw" CRC of a message
// starts from zero and is not inverted at the end, so it is linear in the message, and appending
// n zero bytes multiplies it by x^(8n).
#ifndef SAMESEED_CORE_FORMAT_CRC64_H_
#define SAMESEED_CORE_FORMAT_CRC64_H_

#include "core/format/portable.h"

namespace sameseed::format {

inline constexpr uint64_t kCrcPolynomial = 0xC96C5795D7870F42U;
inline constexpr uint64_t kCrcOne = uint64_t{1} << 63;

SAMESEED_PORTABLE uint64_t CrcTimesX(uint64_t a) {
  return (a >> 1) ^ (kCrcPolynomial & (0 - (a & 1)));
}

SAMESEED_PORTABLE uint64_t CrcMultiply(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= b & (0 - (a >> 63));
    b = CrcTimesX(b);
  }
  return product;
}

// power[i][j] = x^(8 * j * 256^i).
struct CrcPowers {
  uint64_t power[8][256];
};

inline CrcPowers MakeCrcPowers() {
  CrcPowers powers = {};
  uint64_t step = kCrcOne >> 8;
  for (auto& level : powers.power) {
    level[0] = kCrcOne;
    for (int j = 1; j < 256; ++j) level[j] = CrcMultiply(level[j - 1], step);
    step = CrcMultiply(level[255], step);
  }
  return powers;
}

// crc * x^(8 * bytes).
SAMESEED_PORTABLE uint64_t CrcShift(const CrcPowers& powers, uint64_t crc, uint64_t bytes) {
  for (int i = 0; bytes != 0; ++i, bytes >>= 8) {
    if ((bytes & 255) != 0) crc = CrcMultiply(crc, powers.power[i][bytes & 255]);
  }
  return crc;
}

// Multiplication by one fixed factor, four bits at a time.
struct CrcFactor {
  uint64_t product[16][16];
};

inline CrcFactor MakeCrcFactor(uint64_t factor) {
  CrcFactor table = {};
  for (int nibble = 15; nibble >= 0; --nibble) {
    for (int bit = 8; bit > 0; bit >>= 1) {
      for (int rest = 0; rest < 16; rest += 2 * bit) {
        table.product[nibble][rest + bit] = table.product[nibble][rest] ^ factor;
      }
      factor = CrcTimesX(factor);
    }
  }
  return table;
}

inline uint64_t CrcMultiply(const CrcFactor& factor, uint64_t crc) {
  uint64_t product = 0;
  for (int nibble = 0; nibble < 16; ++nibble) {
    product ^= factor.product[nibble][(crc >> (4 * nibble)) & 15];
  }
  return product;
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_CRC64_H_
