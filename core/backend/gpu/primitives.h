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

// The codes of two values that do not overflow, the first in the lower half.
template <Packing kPacking>
SAMESEED_PORTABLE uint32_t RoundPair(const format::NarrowFloat& type, float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  if constexpr (kPacking == Packing::kBf16) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
#else
  return kPacking == Packing::kBf16 ? format::RoundToBf16(first) | format::RoundToBf16(second) << 16
                                    : RoundTo(type, first) | RoundTo(type, second) << 16;
#endif
}

// The threads of a tile fill these tables together.
SAMESEED_PORTABLE void ShareQuantile(const Launch& launch, QuantileRows& rows, Thread thread) {
  for (uint32_t i = thread.index; i < 256; i += thread.count) {
    rows.halves[i / 128][i % 128] = launch.tables->quantile.halves[i / 128][i % 128];
  }
}

SAMESEED_PORTABLE void ShareFactor(uint64_t factor, format::CrcFactor& table, Thread thread) {
  for (uint32_t i = thread.index; i < 256; i += thread.count) {
    table.product[i / 16][i % 16] = format::CrcMultiply(uint64_t{i % 16} << (i / 16 * 4), factor);
  }
}

SAMESEED_PORTABLE uint32_t ByteOf(uint32_t word, uint32_t index) {
#if defined(__CUDA_ARCH__)
  return __byte_perm(word, 0, 0x4440 + index);
#else
  return word >> (8 * index) & 255;
#endif
}

// format::CrcMultiply. Two masks turn four nibbles into offsets, which then take one instruction
// each to pick out.
SAMESEED_PORTABLE uint64_t Times(const format::CrcFactor& factor, uint64_t crc) {
  uint64_t product = 0;
  SAMESEED_UNROLL
  for (uint32_t nibble = 0; nibble < 16; ++nibble) {
    const uint32_t word = nibble < 8 ? format::Low(crc) : format::High(crc);
    const uint32_t offsets = (nibble % 2 == 0 ? word << 3 : word >> 1) & 0x78787878;
    const auto* row = reinterpret_cast<const uint8_t*>(factor.product[nibble]);
    product ^= *reinterpret_cast<const uint64_t*>(row + ByteOf(offsets, nibble % 8 / 2));
  }
  return product;
}

// Adds a unit to a thread's running sums, one for each quad.
template <uint32_t kQuads>
SAMESEED_PORTABLE void Fold(const format::CrcFactor& factor, const uint64_t (&quads)[kQuads],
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
