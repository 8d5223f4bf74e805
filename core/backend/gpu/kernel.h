// The GPU kernels' bodies, as plain functions that also run on the host. A block of threads calls
// Prepare, then Work, then Publish, with a barrier after each; nothing else passes between threads
// but integer atomics, so no result depends on the launch shape, the warp width or timing.
#ifndef SAMESEED_CORE_BACKEND_GPU_KERNEL_H_
#define SAMESEED_CORE_BACKEND_GPU_KERNEL_H_

#include "core/format/crc64.h"
#include "core/format/distribution.h"
#include "core/format/philox.h"
#include "core/format/rounding.h"
#include "core/format/scaling.h"

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define SAMESEED_ON_DEVICE 1
#define SAMESEED_UNROLL _Pragma("unroll")
#else
#define SAMESEED_ON_DEVICE 0
#define SAMESEED_UNROLL
#endif

namespace sameseed::gpu {

// Copied to each device once.
struct Tables {
  format::QuantileTable quantile;
  format::CrcPowers powers;
};

// Raw CRCs: of the piece's bytes side by side, and at their places in the whole tensor.
struct Sums {
  unsigned long long local;  // The type that atomicXor takes.
  unsigned long long global;
};

// Equal runs of a tensor's elements at a regular stride, which are consecutive in the slice.
struct Rectangle {
  uint64_t first_local = 0;
  uint64_t first_global = 0;
  uint64_t width = 0;
  uint64_t rows = 0;
  uint64_t stride = 0;
};

// One launch. A row is cut into units, each of whole Philox blocks and at least 16 bytes. A job
// takes one unit from every `row_step`th row, so its bytes lie at a constant distance and its CRC
// is one table multiplication for each 8 bytes.
struct Launch {
  const Tables* tables = nullptr;
  format::Sequence sequence;
  format::Distribution distribution;
  format::NarrowFloat narrow;
  uint32_t element_size = 4;

  Rectangle rectangle;
  uint64_t units_across = 0;
  uint64_t row_step = 0;

  uint8_t* out = nullptr;  // Where the rectangle's first byte goes, if anywhere.

  Sums* sums = nullptr;  // Added to, unless null.
  bool sum_global = false;
  uint64_t local_factor = 0;  // x^(8 * the bytes between a job's units).
  uint64_t global_factor = 0;
  uint64_t local_end = 0;  // Of the piece, and of the whole tensor, in elements.
  uint64_t global_end = 0;

  format::GroupGrid grid;
  uint64_t first_group = 0;
  const float* scales = nullptr;  // Multiplied by, unless null.
  uint32_t* amax = nullptr;       // If not null, this is raised and nothing else is done.
};

struct Shared {
  format::QuantileTable quantile;
  format::CrcFactor local_factor;
  format::CrcFactor global_factor;
  Sums sums;
};

constexpr uint32_t UnitElements(uint32_t element_size) {
  return element_size >= 4 ? 4 : 16 / element_size;
}

namespace internal {

SAMESEED_PORTABLE void AtomicXor(Sums& sums, uint64_t local, uint64_t global) {
#if SAMESEED_ON_DEVICE
  atomicXor(&sums.local, static_cast<unsigned long long>(local));
  atomicXor(&sums.global, static_cast<unsigned long long>(global));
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

SAMESEED_PORTABLE void Store16(uint8_t* aligned, uint64_t low, uint64_t high) {
#if SAMESEED_ON_DEVICE
  *reinterpret_cast<uint4*>(aligned) =
      make_uint4(format::Low(low), format::High(low), format::Low(high), format::High(high));
#else
  const uint64_t both[2] = {low, high};
  std::memcpy(__builtin_assume_aligned(aligned, 16), both, sizeof(both));
#endif
}

// Arrays are only indexed by constants, once loops are unrolled, and so stay in registers.
template <uint32_t kSize>
class Job {
 public:
  static constexpr uint32_t kElements = kSize >= 4 ? 4 : 16 / kSize;
  static constexpr uint32_t kQuads = kElements * kSize / 8;  // Groups of 8 bytes.

  SAMESEED_PORTABLE Job(const Launch& launch, Shared& shared, uint64_t number)
      : launch_(launch),
        shared_(shared),
        first_row_(number / launch.units_across),
        column_(number % launch.units_across * kElements),
        count_(launch.rectangle.width - column_ < kElements
                   ? format::Low(launch.rectangle.width - column_)
                   : kElements) {}

  SAMESEED_PORTABLE void Fill() {
    uint64_t local[kQuads] = {};
    uint64_t global[kQuads] = {};
    uint64_t row = first_row_;
    for (; row < launch_.rectangle.rows; row += launch_.row_step) {
      uint32_t words[kElements];
      float values[kElements];
      uint64_t quads[kQuads] = {};
      Words(row, words);
      Values(words, values);
      if (kSize == 1 && launch_.scales != nullptr) Scale(row, values);
      Pack(values, quads);
      if (launch_.out != nullptr) Store(row, quads);
      if (launch_.sums != nullptr) Fold(shared_.local_factor, quads, local);
      if (launch_.sum_global) Fold(shared_.global_factor, quads, global);
    }
    if (launch_.sums == nullptr) return;
    row -= launch_.row_step;
    AtomicXor(shared_.sums, Settle(local, launch_.local_end - LocalOf(row)),
              launch_.sum_global ? Settle(global, launch_.global_end - GlobalOf(row)) : 0);
  }

  SAMESEED_PORTABLE void FindAmax() {
    for (uint64_t row = first_row_; row < launch_.rectangle.rows; row += launch_.row_step) {
      uint32_t words[kElements];
      Words(row, words);
      for (uint32_t begin = 0; begin < count_;) {
        const format::GroupRun run = GroupAt(launch_.grid, LocalOf(row) + begin);
        const uint32_t end = EndOfRun(begin, run);
        uint32_t least = UINT32_MAX;
        uint32_t most = 0;
        SAMESEED_UNROLL
        for (uint32_t i = 0; i < kElements; ++i) {
          if (i >= begin && i < end && words[i] < least) least = words[i];
          if (i >= begin && i < end && words[i] > most) most = words[i];
        }
        uint32_t* slot = launch_.amax + (run.group - launch_.first_group);
        AtomicRaise(slot, Magnitude(least));
        AtomicRaise(slot, Magnitude(most));
        begin = end;
      }
    }
  }

 private:
  SAMESEED_PORTABLE uint64_t LocalOf(uint64_t row) const {
    return launch_.rectangle.first_local + row * launch_.rectangle.width + column_;
  }

  SAMESEED_PORTABLE uint64_t GlobalOf(uint64_t row) const {
    return launch_.rectangle.first_global + row * launch_.rectangle.stride + column_;
  }

  SAMESEED_PORTABLE uint32_t EndOfRun(uint32_t begin, const format::GroupRun& run) const {
    return run.length < count_ - begin ? begin + format::Low(run.length) : count_;
  }

  SAMESEED_PORTABLE uint32_t Magnitude(uint32_t word) const {
    return format::MagnitudeBits(ValueOf(shared_.quantile, launch_.distribution, word));
  }

  SAMESEED_PORTABLE void Words(uint64_t row, uint32_t (&words)[kElements]) const {
    const format::Position start = PositionOf(launch_.sequence, GlobalOf(row));
    uint32_t all[kElements + 4] = {};
    SAMESEED_UNROLL
    for (uint32_t b = 0; b <= kElements / 4; ++b) {
      if (b == kElements / 4 && start.lane == 0) break;
      const format::Block block = PhiloxBlock(launch_.sequence, start.block + b);
      SAMESEED_UNROLL
      for (uint32_t i = 0; i < 4; ++i) all[4 * b + i] = block.word[i];
    }
    for (uint32_t lane = 0; lane < start.lane; ++lane) {
      SAMESEED_UNROLL
      for (uint32_t i = 0; i < kElements + 3; ++i) all[i] = all[i + 1];
    }
    SAMESEED_UNROLL
    for (uint32_t i = 0; i < kElements; ++i) words[i] = all[i];
  }

  template <format::Distribution::Kind kKind>
  SAMESEED_PORTABLE void ValuesOfKind(const uint32_t (&words)[kElements],
                                      float (&values)[kElements]) const {
    format::Distribution distribution = launch_.distribution;
    distribution.kind = kKind;  // A constant, which takes the switch out of the loop.
    SAMESEED_UNROLL
    for (uint32_t i = 0; i < kElements; ++i) {
      values[i] = ValueOf(shared_.quantile, distribution, words[i]);
    }
  }

  SAMESEED_PORTABLE void Values(const uint32_t (&words)[kElements],
                                float (&values)[kElements]) const {
    using format::Distribution;
    switch (launch_.distribution.kind) {
      case Distribution::kNormal:
        return ValuesOfKind<Distribution::kNormal>(words, values);
      case Distribution::kUniform:
        return ValuesOfKind<Distribution::kUniform>(words, values);
      case Distribution::kTruncatedNormal:
        return ValuesOfKind<Distribution::kTruncatedNormal>(words, values);
      default:
        return ValuesOfKind<Distribution::kBits>(words, values);
    }
  }

  SAMESEED_PORTABLE void Scale(uint64_t row, float (&values)[kElements]) const {
    for (uint32_t begin = 0; begin < count_;) {
      const format::GroupRun run = GroupAt(launch_.grid, LocalOf(row) + begin);
      const uint32_t end = EndOfRun(begin, run);
      const float scale = launch_.scales[run.group - launch_.first_group];
      SAMESEED_UNROLL
      for (uint32_t i = 0; i < kElements; ++i) {
        if (i >= begin && i < end) values[i] *= scale;
      }
      begin = end;
    }
  }

  // Elements past the end of the row are left as zero bytes, which a raw CRC does not see.
  SAMESEED_PORTABLE void Pack(const float (&values)[kElements], uint64_t (&quads)[kQuads]) const {
    const bool bf16 = kSize == 2 && launch_.narrow.mantissa_bits == 7;
    SAMESEED_UNROLL
    for (uint32_t i = 0; i < kElements; ++i) {
      uint64_t code = 0;
      if constexpr (kSize == 8) {
        code = format::BitCast<uint64_t>(static_cast<double>(values[i]));
      } else if constexpr (kSize == 4) {
        code = format::BitCast<uint32_t>(values[i]);
      } else {
        code = bf16 ? format::RoundToBf16(values[i]) : RoundTo(launch_.narrow, values[i]);
      }
      if (i < count_) quads[i * kSize / 8] |= code << (i * kSize % 8 * 8);
    }
  }

  SAMESEED_PORTABLE void Store(uint64_t row, const uint64_t (&quads)[kQuads]) const {
    uint8_t* to = launch_.out + (row * launch_.rectangle.width + column_) * kSize;
    if (count_ == kElements && reinterpret_cast<uintptr_t>(to) % 16 == 0) {
      SAMESEED_UNROLL
      for (size_t q = 0; q < kQuads; q += 2) Store16(to + 8 * q, quads[q], quads[q + 1]);
      return;
    }
    SAMESEED_UNROLL
    for (uint32_t byte = 0; byte < 8 * kQuads; ++byte) {
      if (byte < count_ * kSize) to[byte] = static_cast<uint8_t>(quads[byte / 8] >> (byte % 8 * 8));
    }
  }

  static SAMESEED_PORTABLE void Fold(const format::CrcFactor& factor,
                                     const uint64_t (&quads)[kQuads], uint64_t (&sums)[kQuads]) {
    SAMESEED_UNROLL
    for (uint32_t q = 0; q < kQuads; ++q) sums[q] = CrcMultiply(factor, sums[q]) ^ quads[q];
  }

  // The job's raw CRC, given how many elements there are from its last unit's start to the end.
  SAMESEED_PORTABLE uint64_t Settle(const uint64_t (&sums)[kQuads], uint64_t elements) const {
    uint64_t crc = sums[0];
    uint64_t bytes = elements * kSize;
    SAMESEED_UNROLL
    for (uint32_t q = 1; q < kQuads; ++q) {
      if (8 * q >= count_ * kSize) break;
      crc = format::CrcMultiply(crc, format::kCrcPolynomial) ^ sums[q];  // That factor is x^64.
      bytes -= 8;
    }
    return CrcShift(launch_.tables->powers, crc, bytes);
  }

  const Launch& launch_;
  Shared& shared_;
  const uint64_t first_row_;
  const uint64_t column_;
  const uint32_t count_;
};

}  // namespace internal

// `thread` counts within the block.
SAMESEED_PORTABLE void Prepare(const Launch& launch, Shared& shared, uint32_t thread,
                               uint32_t threads) {
  for (uint32_t i = thread; i < format::kQuantileTerms * 128; i += threads) {
    shared.quantile.bits[i / 128][i % 128] = launch.tables->quantile.bits[i / 128][i % 128];
  }
  for (uint32_t i = thread; i < 256 && launch.sums != nullptr; i += threads) {
    const uint64_t nibble = uint64_t{i % 16} << (i / 16 * 4);
    shared.local_factor.product[i / 16][i % 16] = format::CrcMultiply(nibble, launch.local_factor);
    if (!launch.sum_global) continue;
    shared.global_factor.product[i / 16][i % 16] =
        format::CrcMultiply(nibble, launch.global_factor);
  }
  if (thread == 0) shared.sums = {0, 0};
}

// `thread` counts within the whole grid.
template <uint32_t kSize>
SAMESEED_PORTABLE void Work(const Launch& launch, Shared& shared, uint64_t thread,
                            uint64_t threads) {
  for (uint64_t number = thread; number < launch.units_across * launch.row_step;
       number += threads) {
    internal::Job<kSize> job(launch, shared, number);
    if (kSize == 1 && launch.amax != nullptr) {
      job.FindAmax();
    } else {
      job.Fill();
    }
  }
}

// Called by one thread of each block.
SAMESEED_PORTABLE void Publish(const Launch& launch, const Shared& shared) {
  if (launch.sums != nullptr)
    internal::AtomicXor(*launch.sums, shared.sums.local, shared.sums.global);
}

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_KERNEL_H_
