// What the host tells a GPU. A launch runs one kernel over a list of jobs, each of which is part of
// one tensor, so a whole model takes as many launches as it needs different kernels.
#ifndef SAMESEED_CORE_BACKEND_GPU_JOB_H_
#define SAMESEED_CORE_BACKEND_GPU_JOB_H_

#include "core/format/crc64.h"
#include "core/format/distribution.h"
#include "core/format/philox.h"
#include "core/format/program.h"
#include "core/format/rounding.h"
#include "core/format/scaling.h"

namespace sameseed::gpu {

// The quantile's coefficients, ordered so that a row takes two 16-byte loads, and eight
// neighbouring rows fall in different banks of shared memory.
struct QuantileRows {
  struct alignas(16) Half {
    uint32_t bits[4];
  };

  SAMESEED_PORTABLE uint32_t At(int term, uint32_t row) const {
    return halves[term / 4][row].bits[term % 4];
  }

  Half halves[2][128];
};

// Copied to each device once.
struct Tables {
  QuantileRows quantile;
  format::CrcPowers powers;
};

// Raw CRCs: of a piece's bytes side by side, and at their places in the whole tensor.
struct Sums {
  unsigned long long local;  // The type that atomicXor takes.
  unsigned long long global;
};

// Where a job's elements come from. The first four draw words, and are format::Distribution's.
enum class Input : uint32_t { kBits, kUniform, kNormal, kTruncatedNormal, kPattern, kMemory };

// How the aligned kernels store values. kRaw is for inputs that give bytes, not numbers. A scaled
// value is multiplied by its group's factor, and a divided one is divided by it.
enum class Packing : uint32_t {
  kRaw,
  kF32,
  kF64,
  kBf16,
  kF16,
  kFp8,
  kScaledFp8,
  kScaledFp4,
  kDividedFp8,
  kDividedFp4,
  kDividedI4
};

enum class Action : uint32_t {
  kFill,          // Stores the elements, sums them, or both.
  kFindAmax,      // Raises `groups` to the greatest magnitude in each.
  kFinishScales,  // Turns `groups` from those into factors, and stores their scales.
  kFinishGlobal,  // Turns the one amax in `groups` into a global scale, and stores that.
};

// Equal runs of a tensor's elements at a regular stride, which are consecutive in the slice.
struct Rectangle {
  uint64_t first_local = 0;
  uint64_t first_global = 0;
  uint64_t width = 0;
  uint64_t rows = 0;
  uint64_t stride = 0;
  // The indices that its words are drawn for: the first, and the distances between rows and
  // columns.
  uint64_t first_source = 0;
  uint64_t source_stride = 0;
  uint64_t source_step = 1;
};

// A thread works on a unit at a time: whole Philox blocks that give at least 16 bytes.
SAMESEED_PORTABLE constexpr uint32_t UnitElements(uint32_t element_size) {
  return element_size >= 4 ? 4 : 16 / element_size;
}

// Division by an invariant integer (Granlund and Montgomery, 1994), exact below 2^31.
struct Divisor {
  SAMESEED_PORTABLE uint32_t Into(uint32_t dividend) const {
    return format::Multiply(2 * dividend, multiplier).high >> shift;
  }

  uint32_t value = 0;
  uint32_t multiplier = 0;
  uint32_t shift = 0;
};

// A rectangle for the aligned kernels: under 2^31 whole units, whose Philox blocks share the upper
// half of their number.
struct AlignedUnits {
  uint64_t first_block = 0;
  uint32_t count = 0;
  uint32_t per_tile = 0;
  Divisor row;           // The units in each.
  uint32_t row_gap = 0;  // The Philox blocks between one row's end and the next row's start.
};

// The aligned kernels scale this many elements with one factor.
inline constexpr uint32_t kRoundElements = 16;

// A format::GroupGrid in 32 bits, whose columns are rounds of kRoundElements.
struct RoundGrid {
  SAMESEED_PORTABLE uint32_t GroupOf(uint32_t round) const {
    const uint32_t line = width.Into(round);
    const uint32_t matrix = height.Into(line);
    const uint32_t band =
        matrix * groups_down + group_height.Into(line - matrix * height.value + row_phase);
    return band * groups_across + group_width.Into(round - line * width.value + column_phase);
  }

  Divisor height;
  Divisor width;
  Divisor group_height;
  Divisor group_width;
  uint32_t row_phase = 0;
  uint32_t column_phase = 0;
  uint32_t groups_down = 0;
  uint32_t groups_across = 0;
};

// A rectangle for the general kernel. A thread takes one unit from every `row_step`th row, so its
// bytes lie at a constant distance and its CRC is one table multiplication for each 8 bytes.
struct GeneralUnits {
  uint64_t across = 0;
  uint64_t row_step = 0;
};

// What a kernel does to one rectangle of one tensor. The pointers are to device memory.
struct KernelJob {
  // The bytes that this many elements take.
  SAMESEED_PORTABLE uint64_t BytesOf(uint64_t elements) const {
    return elements * element_size >> (paired ? 1 : 0);
  }

  // A tile is what one block of threads does. They are numbered through the whole launch.
  uint32_t first_tile = 0;
  uint32_t tiles = 0;
  Rectangle rectangle;
  AlignedUnits aligned;
  GeneralUnits general;

  Action action = Action::kFill;
  Input input = Input::kBits;
  format::Sequence sequence;
  format::Distribution distribution;
  uint64_t pattern = 0;  // Every 8 bytes of a kPattern.

  const format::Instruction* steps = nullptr;    // One after another.
  uint8_t step_lengths[format::kMaxSteps] = {};  // 0 after the last.
  uint32_t* failed = nullptr;                    // Set if a step gives what cannot be stored.

  uint32_t element_size = 4;  // Of the scales, for the actions that finish them.
  bool paired = false;  // Whether two elements share each byte. Then rows begin and end on bytes.
  format::ScaleRule rule = format::ScaleRule::kDynamic;
  format::NarrowFloat narrow;
  format::GroupGrid grid;
  RoundGrid rounds;  // The same, for the aligned kernels.
  uint64_t first_group = 0;
  uint32_t* groups = nullptr;  // The bits of an f32 for each scaling group, if there are any.
  const uint32_t* global =
      nullptr;  // Those of the global scale, if there is one to finish them with.

  uint8_t* bytes = nullptr;  // Of the rectangle, if anywhere: read by kMemory, else written.

  Sums* sums = nullptr;  // Added to, unless null.
  bool sum_global = false;
  uint64_t local_factor = 0;  // x^(8 * the bytes between a thread's units).
  uint64_t global_factor = 0;
  uint64_t local_end = 0;  // Of the piece, and of the whole tensor, in elements.
  uint64_t global_end = 0;
};

// The kernel's argument. Its jobs share a seed, since an instruction can read an argument for free.
struct Launch {
  const Tables* tables = nullptr;
  const KernelJob* jobs = nullptr;
  uint32_t job_count = 0;
  uint32_t round_keys[format::kPhiloxRounds][2] = {};
};

// Names a kernel. See kernels.h for those that there are.
struct KernelKind {
  bool aligned = false;
  // The settings of an aligned kernel.
  Input input = Input::kBits;
  Packing packing = Packing::kRaw;
  bool sums = false;
  // The settings of a general kernel.
  uint32_t element_size = 0;
  bool steps = false;
};

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_JOB_H_
