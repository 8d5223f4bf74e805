// The inner loops of the CPU back end, one set for each instruction set.
#ifndef SAMESEED_CORE_BACKEND_CPU_KERNELS_H_
#define SAMESEED_CORE_BACKEND_CPU_KERNELS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/format/distribution.h"
#include "core/format/philox.h"
#include "core/format/program.h"
#include "core/format/rounding.h"
#include "core/format/scaling.h"

namespace sameseed {

// Kernels that say so work in whole strides, and so read and write past the count that they are
// given, up to the next multiple of this many elements.
inline constexpr size_t kKernelStride = 128;

// The width of the column panels that `reflect` works on.
inline constexpr size_t kPanelWidth = 32;

struct WordExtremes {
  uint32_t least;
  uint32_t most;
};

inline constexpr size_t kScalesAtOnce = 64;

struct GroupScales {
  uint32_t amax[kScalesAtOnce];
  uint32_t stored[kScalesAtOnce];
  float factors[kScalesAtOnce];
};

// The sums that a Householder reflection takes down each column of a panel, and the weights that
// its vector is then added with.
struct Reflection {
  float sums[kPanelWidth];
  float weights[kPanelWidth];
};

// The bits of a NaN.
inline constexpr uint32_t kFailedSteps = 0x7FC00000;

inline constexpr size_t kMomentsBlock = 512;

// The exact sums of a block of kMomentsBlock finite values. The sums count in units of 2^(shift -
// 149) and its square, and are set only if they could be found exactly.
struct BlockMoments {
  float least;
  float most;
  bool exact = false;
  uint32_t shift = 0;
  int64_t sum = 0;
  __int128 squares = 0;
};

// A histogram's equal bins.
struct Binning {
  int32_t Of(double value) const {
    return std::clamp(static_cast<int32_t>((value - min) * density), 0, last);
  }

  double min;
  double density;
  int32_t last;
};

// Words and values share buffers, so all of these take the bits of f32 values as uint32_t.
struct CpuKernels {
  absl::string_view target;

  // The words of consecutive blocks, whose numbers have one high half. In whole strides. The
  // arithmetic leaves the memory bus idle, so it also prefetches as many bytes at `destination`,
  // where the words' values will go. That address need not be valid.
  void (*words)(const format::Sequence& sequence, uint64_t first_block, size_t blocks,
                uint32_t* out, uintptr_t destination);

  // The words of any blocks. In whole strides.
  void (*scattered_words)(const format::Sequence& sequence, const uint64_t* numbers, size_t blocks,
                          uint32_t* out);

  // The words of the blocks `first_block + i * step`, for i below `blocks`, with word k of each at
  // out[k * pitch + i]. In whole strides of blocks.
  void (*transposed_words)(const format::Sequence& sequence, uint64_t first_block, uint64_t step,
                           size_t blocks, uint32_t* out, size_t pitch);

  // ValueOf each word, for any kind but kBits. `out` may be unaligned, and does not overlap
  // `words`. In whole strides.
  void (*values)(const format::Distribution& distribution, const uint32_t* words, size_t count,
                 void* out);

  // The same values, rounded to bf16 before they leave their registers. None overflows.
  void (*bf16_values)(const format::Distribution& distribution, const uint32_t* words, size_t count,
                      void* out);

  // RoundTo of each value; those for a 16-bit type do not overflow, and 4-bit codes are paired. In
  // whole strides.
  void (*round)(const format::NarrowFloat& type, const uint32_t* values, size_t count, void* out);

  // Scaled of each value, with a factor for each run of `width`. The count is a multiple of that.
  void (*scale)(bool divides, uint32_t* values, size_t count, const float* factors, size_t width);

  // ScaleOf each of kScalesAtOnce groups.
  void (*scales_of)(format::ScaleRule rule, const format::NarrowFloat& type, float global,
                    GroupScales& groups);

  WordExtremes (*extremes)(const uint32_t* words, size_t count);

  // The extremes of each run of `width` words, which is 16, 32 or 128. It reads and writes up to
  // the next multiple of 16 runs.
  void (*run_extremes)(const uint32_t* words, size_t runs, size_t width, uint32_t* least,
                       uint32_t* most);

  // The results of the steps on each value, as f32. Returns the bits of their greatest magnitude,
  // or kFailedSteps if a step gave inf or NaN. It writes whole strides.
  uint32_t (*steps)(absl::Span<const format::Program> steps, const uint32_t* values, size_t count,
                    uint32_t* out);

  // One pass down some rows of a row-major panel, at most kPanelWidth wide. To each row it adds the
  // weights times `last`'s entry, and then adds the row times `next`'s entry to the sums. One of
  // the two vectors may be null.
  void (*reflect)(float* panel, size_t rows, size_t width, const float* last, const float* next,
                  Reflection& reflection);

  // Each takes kMomentsBlock values.
  BlockMoments (*moments)(const float* values);
  void (*bins)(const float* values, Binning binning, int32_t* out);
};

// Loops over core/format, for processors without a fused multiply-add in their vector unit.
const CpuKernels& ScalarKernels();

// The sets of kernels that this processor can run, fastest first. The last is the scalar one.
std::vector<const CpuKernels*> AvailableKernels();

// INVALID_ARGUMENT for an unknown target; UNAVAILABLE for one that this processor lacks.
absl::StatusOr<const CpuKernels*> KernelsFor(absl::string_view target);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_CPU_KERNELS_H_
