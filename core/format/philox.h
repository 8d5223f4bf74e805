// Format 1's words: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), counted as cuRAND does.
#ifndef SAMESEED_CORE_FORMAT_PHILOX_H_
#define SAMESEED_CORE_FORMAT_PHILOX_H_

#include "core/format/portable.h"

namespace sameseed::format {

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53U;
inline constexpr uint32_t kPhiloxMultiplier1 = 0xCD9E8D57U;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9U;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85U;

// Names a tensor's sequence of words: element i takes the word at position offset + i.
struct Sequence {
  uint64_t seed = 0;
  uint64_t stream = 0;
  uint64_t offset = 0;
};

struct Block {
  uint32_t word[4];
};

struct Position {
  uint64_t block;
  uint32_t lane;
};

SAMESEED_PORTABLE uint32_t Low(uint64_t x) { return static_cast<uint32_t>(x); }
SAMESEED_PORTABLE uint32_t High(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

struct Product {
  uint32_t low;
  uint32_t high;
};

SAMESEED_PORTABLE Product Multiply(uint32_t a, uint32_t b) {
#if defined(__CUDA_ARCH__)
  // Given a 64-bit product in C++, nvcc spends further instructions on taking it apart.
  Product p;
  asm("{.reg .b64 t; mul.wide.u32 t, %2, %3; mov.b64 {%0, %1}, t;}"
      : "=r"(p.low), "=r"(p.high)
      : "r"(a), "r"(b));
  return p;
#else
  return {Low(uint64_t{a} * b), High(uint64_t{a} * b)};
#endif
}

// Divides offset + index by four without losing the sum's 65th bit.
SAMESEED_PORTABLE Position PositionOf(const Sequence& sequence, uint64_t index) {
  const uint32_t lanes = Low(sequence.offset & 3) + Low(index & 3);
  return {(sequence.offset >> 2) + (index >> 2) + (lanes >> 2), lanes & 3};
}

SAMESEED_PORTABLE Block PhiloxRound(const Block& c, uint32_t key0, uint32_t key1) {
  const Product p0 = Multiply(c.word[0], kPhiloxMultiplier0);
  const Product p1 = Multiply(c.word[2], kPhiloxMultiplier1);
  return {{p1.high ^ c.word[1] ^ key0, p1.low, p0.high ^ c.word[3] ^ key1, p0.low}};
}

SAMESEED_PORTABLE Block PhiloxBlock(const Sequence& sequence, uint64_t block) {
  Block c = {{Low(block), High(block), Low(sequence.stream), High(sequence.stream)}};
  uint32_t key0 = Low(sequence.seed);
  uint32_t key1 = High(sequence.seed);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    c = PhiloxRound(c, key0, key1);
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return c;
}

SAMESEED_PORTABLE uint32_t WordAt(const Sequence& sequence, uint64_t index) {
  const Position position = PositionOf(sequence, index);
  return PhiloxBlock(sequence, position.block).word[position.lane];
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_PHILOX_H_
