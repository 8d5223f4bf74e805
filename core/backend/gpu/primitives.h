// What the kernels share, with a GPU's own instruction wherever that gives the same bits faster.
#ifndef SAMESEED_CORE_BACKEND_GPU_PRIMITIVES_H_
#define SAMESEED_CORE_BACKEND_GPU_PRIMITIVES_H_

#include "core/backend/gpu/job.h"

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define SAMESEED_ON_DEVICE 1
#define SAMESEED_UNROLL _Pragma("unroll")
#define SAMESEED_DO_NOT_UNROLL _Pragma("unroll 1")
#else
#define SAMESEED_ON_DEVICE 0
#define SAMESEED_UNROLL
#define SAMESEED_DO_NOT_UNROLL
#endif

namespace sameseed::gpu {

// One thread of a launch.
struct Thread {
  uint32_t tile;  // Counted within its job.
  uint32_t index;
  uint32_t count;  // Of the threads that share the tile.
};

// The job that a tile of the launch belongs to.
SAMESEED_PORTABLE const KernelJob& JobOf(const Launch& launch, uint32_t tile) {
  uint32_t low = 0;
  for (uint32_t high = launch.job_count; high - low > 1;) {
    const uint32_t middle = (low + high) / 2;
    (launch.jobs[middle].first_tile <= tile ? low : high) = middle;
  }
  return launch.jobs[low];
}

// Tells the compiler that a pointer, which is not null, does not lead to shared memory.
template <typename T>
SAMESEED_PORTABLE T* InGlobalMemory(T* address) {
#if defined(__CUDA_ARCH__)
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

SAMESEED_PORTABLE void AtomicXor(Sums& sums, uint64_t local, uint64_t global) {
#if SAMESEED_ON_DEVICE
  if (local != 0) atomicXor(&sums.local, static_cast<unsigned long long>(local));
  if (global != 0) atomicXor(&sums.global, static_cast<unsigned long long>(global));
#else
  sums.local ^= local;
  sums.global ^= global;
#endif
}

SAMESEED_PORTABLE void AtomicRaise(uint32_t* slot, uint32_t value) {
  if (*slot >= value) return;  // A stale read is only ever too low.
#if SAMESEED_ON_DEVICE
  atomicMax(slot, value);
#else
  *slot = value;
#endif
}

// Both take an address that is a multiple of 16, and move two quads: groups of 8 bytes.
SAMESEED_PORTABLE void Store16(uint8_t* to, const uint64_t* quads) {
#if SAMESEED_ON_DEVICE
  *reinterpret_cast<uint4*>(InGlobalMemory(to)) = make_uint4(
      format::Low(quads[0]), format::High(quads[0]), format::Low(quads[1]), format::High(quads[1]));
#else
  std::memcpy(__builtin_assume_aligned(to, 16), quads, 16);
#endif
}

SAMESEED_PORTABLE void Load16(const uint8_t* from, uint64_t* quads) {
#if SAMESEED_ON_DEVICE
  const ulonglong2 both = *reinterpret_cast<const ulonglong2*>(InGlobalMemory(from));
  quads[0] = both.x;
  quads[1] = both.y;
#else
  std::memcpy(quads, __builtin_assume_aligned(from, 16), 16);
#endif
}

// The threads of a tile fill these tables together.
SAMESEED_PORTABLE void ShareQuantile(const Launch& launch, QuantileRows& rows, Thread thread) {
  for (uint32_t i = thread.index; i < 256; i += thread.count) {
    rows.halves[i / 128][i % 128] = launch.tables->quantile.halves[i / 128][i % 128];
  }
}

SAMESEED_PORTABLE uint32_t RotateLeft(uint32_t word, uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __funnelshift_l(word, word, bits);
#else
  return word << bits | word >> (32 - bits) % 32;
#endif
}

// A table in shared memory, at an address whose lowest byte is zero. A row's sixteen entries span
// the memory's banks exactly once, so look-ups never conflict.
struct alignas(256) SharedFactor {
  uint64_t product[16][16];
};

// Times says which four bits each row of this table is for.
SAMESEED_PORTABLE void ShareFactor(uint64_t factor, SharedFactor& table, Thread thread) {
  for (uint32_t i = thread.index; i < 256; i += thread.count) {
    const uint32_t nibble = i / 16;
    const uint64_t word = RotateLeft(i % 16, nibble % 8 * 4 + 3);
    table.product[nibble][i % 16] = format::CrcMultiply(word << nibble / 8 * 32, factor);
  }
}

SAMESEED_PORTABLE uint32_t ByteOf(uint32_t word, uint32_t index) {
  return word >> (8 * index) & 255;
}

// The entry of a row whose offset, in bytes, is byte `index` of `offsets`.
SAMESEED_PORTABLE uint64_t EntryAt(const SharedFactor& factor, uint32_t row, uint32_t offsets,
                                   uint32_t index) {
#if defined(__CUDA_ARCH__)
  // One instruction picks the byte out and makes it the lowest of the table's address.
  const uint32_t first = __byte_perm(offsets, __cvta_generic_to_shared(&factor), 0x7650 + index);
  return static_cast<const uint64_t*>(__cvta_shared_to_generic(first))[16 * row];
#else
  return factor.product[row][ByteOf(offsets, index) / 8];
#endif
}

// format::CrcMultiply, four bits at a time. Each half of the CRC is cut into nibbles from its bit 3
// on, wrapping round. Every other nibble then lies where a mask alone makes it an offset of 8-byte
// entries, and one rotation puts the rest there.
SAMESEED_PORTABLE uint64_t Times(const SharedFactor& factor, uint64_t crc) {
  uint64_t product = 0;
  SAMESEED_UNROLL
  for (uint32_t nibble = 0; nibble < 16; ++nibble) {
    const uint32_t word = nibble < 8 ? format::Low(crc) : format::High(crc);
    const uint32_t offsets = (nibble % 2 == 0 ? word : RotateLeft(word, 28)) & 0x78787878;
    product ^= EntryAt(factor, nibble, offsets, nibble % 8 / 2);
  }
  return product;
}

// Adds a unit to a thread's running sums, one for each quad.
template <uint32_t kQuads>
SAMESEED_PORTABLE void Fold(const SharedFactor& factor, const uint64_t (&quads)[kQuads],
                            uint64_t (&sums)[kQuads]) {
  SAMESEED_UNROLL
  for (uint32_t q = 0; q < kQuads; ++q) sums[q] = Times(factor, sums[q]) ^ quads[q];
}

// The raw CRC of those sums, for units of `unit_bytes` whose last starts `bytes` before the end.
template <uint32_t kQuads>
SAMESEED_PORTABLE uint64_t Settle(const Launch& launch, const uint64_t (&sums)[kQuads],
                                  uint32_t unit_bytes, uint64_t bytes) {
  uint64_t crc = sums[0];
  SAMESEED_UNROLL
  for (uint32_t q = 1; q < kQuads; ++q) {
    if (8 * q >= unit_bytes) break;
    crc = format::CrcMultiply(crc, format::kCrcPolynomial) ^ sums[q];  // That factor is x^64.
    bytes -= 8;
  }
  return CrcShift(launch.tables->powers, crc, bytes);
}

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_PRIMITIVES_H_
