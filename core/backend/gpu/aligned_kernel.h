// The fast kernels, for whole units at aligned addresses. Each knows its source and encoding when
// it is compiled, and counts in 32 bits.
#ifndef SAMESEED_CORE_BACKEND_GPU_ALIGNED_KERNEL_H_
#define SAMESEED_CORE_BACKEND_GPU_ALIGNED_KERNEL_H_

#include "core/backend/gpu/narrowing.h"
#include "core/backend/gpu/primitives.h"

namespace sameseed::gpu {

// See kernels.h for how the three functions are called.
template <Input kInput, Packing kPacking, bool kSums>
class AlignedKernel {
 public:
  static constexpr KernelKind kKind = {true, kInput, kPacking, kSums, 0, false};

  struct Shared {
    QuantileRows quantile;
    SharedFactor factor;
    Sums sums;
  };

  static SAMESEED_PORTABLE void Prepare(const Launch& launch, const KernelJob& job, Shared& shared,
                                        Thread thread) {
    if constexpr (kInput == Input::kNormal || kInput == Input::kTruncatedNormal) {
      ShareQuantile(launch, shared.quantile, thread);
    }
    if constexpr (kSums) {
      ShareFactor(job.local_factor, shared.factor, thread);
      if (thread.index == 0) shared.sums = {0, 0};
    }
  }

  static SAMESEED_PORTABLE void Work(const Launch& launch, const KernelJob& in_memory,
                                     Shared& shared, Thread thread) {
    const KernelJob job = in_memory;  // Only what is used is copied, to registers.
    const uint32_t begin = thread.tile * job.aligned.per_tile + thread.index;
    const uint32_t end = EndOfTile(job, thread);
    if (begin >= end) return;
    uint64_t sums[kQuads] = {};
    uint32_t unit = begin;
    const auto make_unit = [&] {
      uint64_t quads[kQuads];
      Make(launch, job, shared, unit, quads);
      if (kInput != Input::kMemory && (!kSums || job.bytes != nullptr)) {
        SAMESEED_UNROLL
        for (uint32_t q = 0; q < kQuads; q += 2) {
          Store16(job.bytes + uint64_t{unit} * kBytes + 8 * q, quads + q);
        }
      }
      if constexpr (kSums) Fold(shared.factor, quads, sums);
      unit += thread.count;
    };
    if constexpr (kInput == Input::kMemory) {  // Two loads are then in flight at once.
      SAMESEED_DO_NOT_UNROLL
      while (unit + thread.count < end) {
        make_unit();
        make_unit();
      }
    }
    SAMESEED_DO_NOT_UNROLL
    while (unit < end) make_unit();  // NOLINT(bugprone-infinite-loop): that moves `unit` on.
    if constexpr (kSums) {
      const uint32_t last = unit - thread.count;
      AtomicXor(shared.sums, Settle(launch, sums, kBytes, (end - last) * kBytes), 0);
    }
  }

  static SAMESEED_PORTABLE void Publish(const Launch& launch, const KernelJob& job,
                                        const Shared& shared, Thread thread) {
    if constexpr (kSums) {
      const uint64_t done = uint64_t{EndOfTile(job, thread)} * kBytes;
      const auto shifted = [&](uint64_t elements) {
        return CrcShift(launch.tables->powers, shared.sums.local, job.BytesOf(elements) - done);
      };
      AtomicXor(*job.sums, shifted(job.local_end - job.rectangle.first_local),
                job.sum_global ? shifted(job.global_end - job.rectangle.first_global) : 0);
    }
  }

 private:
  static constexpr bool kIsFp8 = kPacking == Packing::kFp8 || kPacking == Packing::kScaledFp8 ||
                                 kPacking == Packing::kDividedFp8;
  static constexpr bool kIs16Bit = kPacking == Packing::kBf16 || kPacking == Packing::kF16;
  static constexpr bool kIs4Bit = kPacking >= Packing::kScaledFp8 && !kIsFp8;
  // A unit is made in rounds of this many elements, which lie within one scaling group.
  static constexpr uint32_t kElements = kIsFp8 || kIs4Bit ? kRoundElements : kIs16Bit ? 8 : 4;
  static constexpr uint32_t kRounds = kIs4Bit ? 2 : 1;
  static constexpr uint32_t kBytes = kPacking == Packing::kF64 ? 32 : 16;
  static constexpr uint32_t kQuads = kBytes / 8;

  static SAMESEED_PORTABLE uint32_t EndOfTile(const KernelJob& job, Thread thread) {
    const uint32_t end = (thread.tile + 1) * job.aligned.per_tile;
    return end < job.aligned.count ? end : job.aligned.count;
  }

  static SAMESEED_PORTABLE void Make(const Launch& launch, const KernelJob& job,
                                     const Shared& shared, uint32_t unit,
                                     uint64_t (&quads)[kQuads]) {
    if constexpr (kInput == Input::kPattern) {
      quads[0] = quads[1] = job.pattern;
    } else if constexpr (kInput == Input::kMemory) {
      Load16(job.bytes + uint64_t{unit} * kBytes, quads);
    } else {
      SAMESEED_UNROLL
      for (uint32_t round = 0; round < kRounds; ++round) {
        float values[kElements];
        Draw(launch, job, shared, unit, round, values);
        if constexpr (kPacking >= Packing::kScaledFp8) Scale(job, unit * kRounds + round, values);
        SAMESEED_UNROLL
        for (uint32_t q = 0; q < kQuads / kRounds; ++q)
          quads[round + q] = Encode(job, values + q * kElements / kQuads);
      }
    }
  }

  // `round` counts from the job's first.
  static SAMESEED_PORTABLE void Scale(const KernelJob& job, uint32_t round,
                                      float (&values)[kElements]) {
    const uint32_t first = format::Low(job.rectangle.first_local / kElements);
    const uint32_t group = job.rounds.GroupOf(first + round) - format::Low(job.first_group);
    const auto factor = format::BitCast<float>(InGlobalMemory(job.groups)[group]);
    SAMESEED_UNROLL
    for (float& value : values) {
      value = format::Scaled(kPacking >= Packing::kDividedFp8, value, factor);
    }
  }

  static SAMESEED_PORTABLE void Draw(const Launch& launch, const KernelJob& job,
                                     const Shared& shared, uint32_t unit, uint32_t round,
                                     float (&values)[kElements]) {
    using format::High;
    using format::Low;
    const AlignedUnits& units = job.aligned;
    format::Distribution distribution = job.distribution;
    distribution.kind = static_cast<format::Distribution::Kind>(kInput);
    const uint32_t row = units.row.Into(unit);
    const uint32_t first =
        Low(units.first_block) + (unit * kRounds + round) * (kElements / 4) + row * units.row_gap;
    SAMESEED_UNROLL
    for (uint32_t b = 0; b < kElements / 4; ++b) {
      format::Block block = {{first + b, High(units.first_block), Low(job.sequence.stream),
                              High(job.sequence.stream)}};
      SAMESEED_UNROLL
      for (const auto& keys : launch.round_keys) block = PhiloxRound(block, keys[0], keys[1]);
      SAMESEED_UNROLL
      for (uint32_t i = 0; i < 4; ++i) {
        values[4 * b + i] = ValueOf(shared.quantile, distribution, block.word[i]);
      }
    }
  }

  // The quad that starts with values[0].
  static SAMESEED_PORTABLE uint64_t Encode(const KernelJob& job, const float* values) {
    if constexpr (kPacking == Packing::kF64) {
      return format::BitCast<uint64_t>(static_cast<double>(values[0]));
    } else {
      return EncodeHalf(job, values) | uint64_t{EncodeHalf(job, values + kElements * kRounds / 4)}
                                           << 32;
    }
  }

  static SAMESEED_PORTABLE uint32_t EncodeHalf(const KernelJob& job, const float* values) {
    if constexpr (kPacking == Packing::kDividedI4) {
      return RoundEightToI4(values);
    } else if constexpr (kIs4Bit) {
      return RoundEightToFp4(values);
    } else if constexpr (kIsFp8) {
      return RoundFourToFp8(job.narrow, values);
    } else if constexpr (kIs16Bit) {
      return RoundPair<kPacking>(job.narrow, values[0], values[1]);
    } else {
      return format::BitCast<uint32_t>(values[0]);
    }
  }
};

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_ALIGNED_KERNEL_H_
