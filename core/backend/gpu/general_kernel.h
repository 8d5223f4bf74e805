// The kernel that can do any job: the edges of aligned runs, runs at any alignment, steps, and
// finding scales.
#ifndef SAMESEED_CORE_BACKEND_GPU_GENERAL_KERNEL_H_
#define SAMESEED_CORE_BACKEND_GPU_GENERAL_KERNEL_H_

#include "core/backend/gpu/narrowing.h"
#include "core/backend/gpu/primitives.h"

namespace sameseed::gpu {

// See kernels.h for how the three functions are called.
template <uint32_t kSize, bool kSteps>
class GeneralKernel {
 public:
  static constexpr KernelKind kKind = {false, Input::kBits, Packing::kRaw, false, kSize, kSteps};

  struct Shared {
    QuantileRows quantile;
    SharedFactor local_factor;
    SharedFactor global_factor;
    Sums sums;
  };

  static SAMESEED_PORTABLE void Prepare(const Launch& launch, const KernelJob& job, Shared& shared,
                                        Thread thread) {
    ShareQuantile(launch, shared.quantile, thread);
    if (job.sums != nullptr) ShareFactor(job.local_factor, shared.local_factor, thread);
    if (job.sum_global) ShareFactor(job.global_factor, shared.global_factor, thread);
    if (thread.index == 0) shared.sums = {0, 0};
  }

  static SAMESEED_PORTABLE void Work(const Launch& launch, const KernelJob& job, Shared& shared,
                                     Thread thread) {
    const uint64_t first = uint64_t{thread.tile} * thread.count + thread.index;
    const uint64_t threads = uint64_t{job.tiles} * thread.count;
    if (kSize <= 4 && !kSteps && job.action >= Action::kFinishScales) {
      for (uint64_t group = first; group < job.general.across; group += threads) {
        FinishScale(job, group);
      }
      return;
    }
    for (uint64_t number = first; number < job.general.across * job.general.row_step;
         number += threads) {
      Column column(launch, job, shared, number);
      if (kSize == 1 && job.action == Action::kFindAmax) {
        column.FindAmax();
      } else {
        column.Fill();
      }
    }
  }

  static SAMESEED_PORTABLE void Publish(const Launch& /*launch*/, const KernelJob& job,
                                        const Shared& shared, Thread /*thread*/) {
    if (job.sums != nullptr) AtomicXor(*job.sums, shared.sums.local, shared.sums.global);
  }

 private:
  static constexpr uint32_t kElements = UnitElements(kSize);
  static constexpr uint32_t kQuads = kElements * kSize / 8;

  static SAMESEED_PORTABLE void FinishScale(const KernelJob& job, uint64_t group) {
    using format::BitCast;
    const auto amax = BitCast<float>(job.groups[group]);
    format::GroupScale scale = {};
    if (job.action == Action::kFinishGlobal) {
      scale.factor = GlobalScaleFor(job.rule, amax);
      scale.stored = BitCast<uint32_t>(scale.factor);
    } else {
      scale = ScaleOf(job.rule, job.narrow, amax,
                      job.global != nullptr ? BitCast<float>(*job.global) : 1);
    }
    job.groups[group] = BitCast<uint32_t>(scale.factor);
    for (uint32_t i = 0; i < kSize && job.bytes != nullptr; ++i)
      job.bytes[kSize * group + i] = scale.stored >> (8 * i) & 255;
  }

  // One unit from every `row_step`th row. Without steps, arrays are only indexed by constants once
  // loops are unrolled, and so stay in registers.
  class Column {
   public:
    SAMESEED_PORTABLE Column(const Launch& launch, const KernelJob& job, Shared& shared,
                             uint64_t number)
        : launch_(launch),
          job_(job),
          shared_(shared),
          rectangle_(job.rectangle),
          first_row_(number / job.general.across),
          column_(number % job.general.across * kElements),
          count_(rectangle_.width - column_ < kElements ? format::Low(rectangle_.width - column_)
                                                        : kElements),
          bytes_(format::Low(BytesOf(count_))) {}

    SAMESEED_PORTABLE void Fill() {
      uint64_t local[kQuads] = {};
      uint64_t global[kQuads] = {};
      uint64_t row = first_row_;
      for (; row < rectangle_.rows; row += job_.general.row_step) {
        // Elements past the end of the row are left as zero bytes, which a raw CRC does not see.
        uint64_t quads[kQuads] = {};
        Make(row, quads);
        if (job_.bytes != nullptr && job_.input != Input::kMemory) Store(row, quads);
        if (job_.sums != nullptr) Fold(shared_.local_factor, quads, local);
        if (job_.sum_global) Fold(shared_.global_factor, quads, global);
      }
      if (job_.sums == nullptr) return;
      row -= job_.general.row_step;
      const auto settle = [&](const uint64_t(&sums)[kQuads], uint64_t elements) {
        return Settle(launch_, sums, bytes_, BytesOf(elements));
      };
      AtomicXor(shared_.sums, settle(local, job_.local_end - LocalOf(row)),
                job_.sum_global ? settle(global, job_.global_end - GlobalOf(row)) : 0);
    }

    // Distributions are monotonic, so without steps only the extreme words need their values.
    SAMESEED_PORTABLE void FindAmax() {
      for (uint64_t row = first_row_; row < rectangle_.rows; row += job_.general.row_step) {
        uint32_t keys[kElements];
        Words(row, keys);
        if constexpr (kSteps) {
          float values[kElements];
          Values(keys, values);
          for (uint32_t i = 0; i < kElements; ++i) keys[i] = format::MagnitudeBits(values[i]);
        }
        ForEachGroup(row, [&](uint32_t* slot, uint32_t begin, uint32_t end) {
          uint32_t least = UINT32_MAX;
          uint32_t most = 0;
          SAMESEED_UNROLL
          for (uint32_t i = 0; i < kElements; ++i) {
            if (i >= begin && i < end && keys[i] < least) least = keys[i];
            if (i >= begin && i < end && keys[i] > most) most = keys[i];
          }
          if constexpr (!kSteps) {
            least = Magnitude(least);
            most = Magnitude(most);
          }
          AtomicRaise(slot, least > most ? least : most);
        });
      }
    }

   private:
    SAMESEED_PORTABLE uint64_t BytesOf(uint64_t elements) const {
      return kSize == 1 ? job_.BytesOf(elements) : elements * kSize;
    }

    SAMESEED_PORTABLE uint64_t LocalOf(uint64_t row) const {
      return rectangle_.first_local + row * rectangle_.width + column_;
    }

    SAMESEED_PORTABLE uint64_t GlobalOf(uint64_t row) const {
      return rectangle_.first_global + row * rectangle_.stride + column_;
    }

    SAMESEED_PORTABLE uint8_t* AddressOf(uint64_t row) const {
      return InGlobalMemory(job_.bytes + BytesOf(row * rectangle_.width + column_));
    }

    SAMESEED_PORTABLE bool IsWhole(const uint8_t* unit) const {
      return bytes_ == 8 * kQuads && reinterpret_cast<uintptr_t>(unit) % 16 == 0;
    }

    SAMESEED_PORTABLE uint32_t Magnitude(uint32_t word) const {
      return format::MagnitudeBits(ValueOf(shared_.quantile, job_.distribution, word));
    }

    // Calls visit(the group's slot, begin, end) for each stretch of the unit in one scaling group.
    template <typename Visit>
    SAMESEED_PORTABLE void ForEachGroup(uint64_t row, Visit visit) const {
      for (uint32_t begin = 0; begin < count_;) {
        const format::GroupRun run = GroupAt(job_.grid, LocalOf(row) + begin);
        const uint32_t end = run.length < count_ - begin ? begin + format::Low(run.length) : count_;
        visit(job_.groups + (run.group - job_.first_group), begin, end);
        begin = end;
      }
    }

    SAMESEED_PORTABLE void Make(uint64_t row, uint64_t (&quads)[kQuads]) const {
      if (job_.input == Input::kMemory) return Load(row, quads);
      if (job_.input == Input::kPattern) {
        SAMESEED_UNROLL
        for (uint32_t q = 0; q < kQuads; ++q) {
          if (8 * q >= bytes_) break;
          const uint32_t left = bytes_ - 8 * q;
          quads[q] = left < 8 ? job_.pattern >> (64 - 8 * left) : job_.pattern;
        }
        return;
      }
      uint32_t words[kElements];
      float values[kElements];
      Words(row, words);
      Values(words, values);
      if (kSize == 1 && job_.groups != nullptr) {
        ForEachGroup(row, [&](const uint32_t* slot, uint32_t begin, uint32_t end) {
          const auto factor = format::BitCast<float>(*slot);
          SAMESEED_UNROLL
          for (uint32_t i = 0; i < kElements; ++i) {
            if (i >= begin && i < end)
              values[i] = format::Scaled(Divides(job_.rule), values[i], factor);
          }
        });
      }
      Pack(values, quads);
    }

    SAMESEED_PORTABLE void Words(uint64_t row, uint32_t (&words)[kElements]) const {
      const format::Sequence sequence = job_.sequence;
      const uint64_t step = rectangle_.source_step;
      const uint64_t first =
          rectangle_.first_source + row * rectangle_.source_stride + column_ * step;
      if (step != 1) return ScatteredWords(first, step, words);
      const format::Position start = PositionOf(sequence, first);
      uint32_t all[kElements + 4] = {};
      SAMESEED_UNROLL
      for (uint32_t b = 0; b <= kElements / 4; ++b) {
        if (b == kElements / 4 && start.lane == 0) break;
        const format::Block block = PhiloxBlock(sequence, start.block + b);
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

    // Each word takes a block of its own, and is shifted in so that no index is a variable.
    SAMESEED_PORTABLE void ScatteredWords(uint64_t index, uint64_t step,
                                          uint32_t (&words)[kElements]) const {
      SAMESEED_UNROLL
      for (uint32_t i = 0; i < kElements; ++i) words[i] = 0;
      SAMESEED_DO_NOT_UNROLL
      for (uint32_t done = 0; done < kElements; ++done, index += step) {
        const format::Position at = PositionOf(job_.sequence, index);
        const format::Block block = PhiloxBlock(job_.sequence, at.block);
        SAMESEED_UNROLL
        for (uint32_t i = 0; i + 1 < kElements; ++i) words[i] = words[i + 1];
        SAMESEED_UNROLL
        for (uint32_t lane = 0; lane < 4; ++lane) {
          if (lane == at.lane) words[kElements - 1] = block.word[lane];
        }
      }
    }

    template <format::Distribution::Kind kDistribution>
    SAMESEED_PORTABLE void ValuesOfKind(const uint32_t (&words)[kElements],
                                        float (&values)[kElements]) const {
      format::Distribution distribution = job_.distribution;
      distribution.kind = kDistribution;  // A constant, which takes the switch out of the loop.
      SAMESEED_UNROLL
      for (uint32_t i = 0; i < kElements; ++i) {
        values[i] = ValueOf(shared_.quantile, distribution, words[i]);
      }
    }

    SAMESEED_PORTABLE void Values(const uint32_t (&words)[kElements],
                                  float (&values)[kElements]) const {
      using format::Distribution;
      if constexpr (kSteps) {
        SAMESEED_DO_NOT_UNROLL
        for (uint32_t i = 0; i < kElements; ++i) {
          values[i] =
              i < count_ ? AfterSteps(ValueOf(shared_.quantile, job_.distribution, words[i])) : 0;
        }
      } else if (job_.input == Input::kNormal) {
        ValuesOfKind<Distribution::kNormal>(words, values);
      } else if (job_.input == Input::kUniform) {
        ValuesOfKind<Distribution::kUniform>(words, values);
      } else if (job_.input == Input::kTruncatedNormal) {
        ValuesOfKind<Distribution::kTruncatedNormal>(words, values);
      } else {
        ValuesOfKind<Distribution::kBits>(words, values);
      }
    }

    SAMESEED_PORTABLE float AfterSteps(double x) const {
      const format::Instruction* step = job_.steps;
      for (const uint8_t length : job_.step_lengths) {
        if (length == 0 || !std::isfinite(x)) break;
        x = format::Evaluate(step, length, x);
        step += length;
      }
      const auto value = static_cast<float>(x);
      if (std::isfinite(value) && !(kSize == 2 && Overflows(job_.narrow, value))) return value;
      AtomicRaise(job_.failed, 1);
      return 0;
    }

    SAMESEED_PORTABLE void Pack(const float (&values)[kElements], uint64_t (&quads)[kQuads]) const {
      const format::NarrowFloat narrow = job_.narrow;
      SAMESEED_UNROLL
      for (uint32_t i = 0; i < kElements; ++i) {
        uint64_t code = 0;
        if constexpr (kSize == 8) {
          code = format::BitCast<uint64_t>(static_cast<double>(values[i]));
        } else if constexpr (kSize == 4) {
          code = format::BitCast<uint32_t>(values[i]);
        } else if constexpr (kSize == 2) {
          code = narrow.mantissa_bits == 7 ? RoundPair<Packing::kBf16>(narrow, values[i], 0)
                                           : RoundPair<Packing::kF16>(narrow, values[i], 0);
        } else {
          code = narrow.mantissa_bits == 0 ? format::RoundToI4(values[i])
                                           : RoundByAdding(narrow, values[i]);
        }
        if (i >= count_) continue;
        if (kSize == 1 && job_.paired) {
          quads[0] |= code << (4 * i);
        } else {
          quads[i * kSize / 8] |= code << (i * kSize % 8 * 8);
        }
      }
    }

    SAMESEED_PORTABLE void Load(uint64_t row, uint64_t (&quads)[kQuads]) const {
      const uint8_t* from = AddressOf(row);
      if (IsWhole(from)) {
        SAMESEED_UNROLL
        for (size_t q = 0; q < kQuads; q += 2) Load16(from + 8 * q, quads + q);
        return;
      }
      SAMESEED_UNROLL
      for (uint32_t byte = 0; byte < 8 * kQuads; ++byte) {
        if (byte < bytes_) quads[byte / 8] |= uint64_t{from[byte]} << (byte % 8 * 8);
      }
    }

    SAMESEED_PORTABLE void Store(uint64_t row, const uint64_t (&quads)[kQuads]) const {
      uint8_t* to = AddressOf(row);
      if (IsWhole(to)) {
        SAMESEED_UNROLL
        for (size_t q = 0; q < kQuads; q += 2) Store16(to + 8 * q, quads + q);
        return;
      }
      SAMESEED_UNROLL
      for (uint32_t byte = 0; byte < 8 * kQuads; ++byte) {
        if (byte < bytes_) to[byte] = quads[byte / 8] >> (byte % 8 * 8) & 255;
      }
    }

    const Launch& launch_;
    const KernelJob& job_;
    Shared& shared_;
    const Rectangle rectangle_;
    const uint64_t first_row_;
    const uint64_t column_;
    const uint32_t count_;
    const uint32_t bytes_;
  };
};

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_GENERAL_KERNEL_H_
