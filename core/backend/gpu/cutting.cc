#include "core/backend/gpu/cutting.h"

#include <algorithm>
#include <bit>

#include "core/backend/cpu/cpu_backend.h"
#include "core/backend/gpu/kernels.h"
#include "core/base/arithmetic.h"
#include "core/base/float_environment.h"

namespace sameseed::gpu {
namespace {

// Describing and sending a job takes the host about as long as making this many elements would.
constexpr uint64_t kLeastRectangle = 4096;

// The most units of an aligned job, which leaves its 32-bit counters room to pass the end.
constexpr uint64_t kMostUnits = uint64_t{1} << 30;

// How many units a thread takes. Short tiles share a launch out evenly, but each starts by copying
// tables, and a sum ends with a CRC shift that costs as much as several units do.
constexpr Range kUnitsWhenStoring = {4, 32};
constexpr Range kUnitsWhenSumming = {16, 256};

bool DrawsWords(const Job& job) { return job.source < Source::kPattern; }

uint64_t Shifted(uint64_t bytes) { return CrcShift(CrcPowers(), format::kCrcOne, bytes); }

// Every 8 bytes of an unscaled constant.
uint64_t PatternOf(const Piece& piece) {
  const size_t size = Info(piece.task->region.dtype).size;
  Piece first = piece;
  first.range.end = first.range.begin + 1;
  uint8_t bytes[8] = {};
  CpuBackend(ScalarKernels()).Fill(first, bytes, nullptr).IgnoreError();  // Only steps can fail.
  for (size_t i = size; i < 8; ++i) bytes[i] = bytes[i - size];
  return format::BitCast<uint64_t>(std::to_array(bytes));
}

// A uniform of no width, whose values can take steps and scales as any others do.
format::Distribution AsDistribution(const init::Constant& constant) {
  const float value =
      InDefaultFloatEnvironment([&] { return static_cast<float>(constant.value.real); });
  return {format::Distribution::kUniform, std::copysign(0.0F, value), value, value, value};
}

// The largest rectangle that starts at `range.begin`.
Rectangle NextRectangle(const Layout& layout, Range range, bool sums) {
  const uint64_t run = layout.run_length();
  const uint64_t within = range.begin % run;
  const uint64_t width = std::min(run - within, range.size());
  Rectangle rectangle = {range.begin, layout.GlobalOf(range.begin), width, 1, width};
  if (within != 0 || range.size() < 2 * run) return rectangle;
  const Layout::Axis& axis = layout.axes()[0];
  const uint64_t rows = std::min(range.size() / run, axis.count - range.begin / run % axis.count);
  // Aligned kernels sum only consecutive bytes, so rows that are long enough go one at a time.
  if (sums && run >= uint64_t{1} << 18) return rectangle;
  rectangle.rows = rows;
  rectangle.stride = axis.stride;
  return rectangle;
}

uint64_t AlignedUnitElements(const Job& job) {
  return DrawsWords(job) ? UnitElements(job.element_size) : 16 / job.element_size;
}

// Whether a unit could start this many elements into the job's first row.
bool IsAlignedAt(const Job& job, uint64_t column) {
  return (reinterpret_cast<uintptr_t>(job.bytes) + column * job.element_size) % 16 == 0 &&
         (!DrawsWords(job) ||
          PositionOf(job.sequence, job.rectangle.first_global + column).lane == 0) &&
         (job.groups == nullptr || (job.rectangle.first_local + column) % 16 == 0);
}

// Whether any of the job could go to an aligned kernel, whose units lie within one scaling group.
bool HasAlignedKernel(const Job& job) {
  return job.action == Action::kFill && job.steps == nullptr &&
         (job.groups == nullptr || (job.grid.width % 16 == 0 && job.grid.column_phase % 16 == 0));
}

// Narrows the job to the whole units at its start, unless there are none.
bool CutAligned(Job& job) {
  if (!HasAlignedKernel(job) || !IsAlignedAt(job, 0)) return false;
  Rectangle& r = job.rectangle;
  const uint64_t unit = AlignedUnitElements(job);
  const uint64_t block = DrawsWords(job) ? PositionOf(job.sequence, r.first_global).block : 0;
  const uint64_t words_before_carry =
      DrawsWords(job) ? 4 * ((uint64_t{1} << 32) - format::Low(block)) : UINT64_MAX;
  const uint64_t most = std::min(kMostUnits * unit, words_before_carry) / unit * unit;
  if (r.rows > 1 && r.width > most) r.rows = 1;
  if (r.rows > 1) {
    if (job.sums != nullptr || r.width % unit != 0 || r.stride % 4 != 0) return false;
    r.rows = std::min({r.rows, most / r.width, (words_before_carry - r.width) / r.stride + 1});
  } else {
    if (std::min(r.width, most) < unit) return false;
    r.width = r.stride = std::min(r.width / unit * unit, most);
  }
  // Division by an invariant integer (Granlund and Montgomery, 1994), exact below 2^31.
  const uint64_t across = r.width / unit;
  const auto shift = static_cast<uint32_t>(std::bit_width(across - 1));
  job.aligned = {.first_block = block,
                 .count = format::Low(across * r.rows),
                 .row_multiplier = format::Low(CeilDivide(uint64_t{1} << (31 + shift), across)),
                 .row_shift = shift,
                 .row_gap = format::Low((r.stride - r.width) / 4)};
  return true;
}

// Narrows the job to what comes before the next aligned unit, or folds a long run into rows.
void CutGeneral(LaunchShape shape, Job& job) {
  Rectangle& r = job.rectangle;
  const uint64_t unit = UnitElements(job.element_size);
  if (r.rows < kUnitsWhenSumming.begin && r.width > 1024 * unit * shape.threads) r.rows = 1;
  if (r.rows == 1) {
    uint64_t length = r.width;
    for (uint64_t column = AlignedUnitElements(job); column > 0; --column) {
      if (r.width > 2 * unit && HasAlignedKernel(job) && IsAlignedAt(job, column)) length = column;
    }
    r.width = r.stride = std::min(length, unit * shape.threads);
    r.rows = length / r.width;
  }
  const uint64_t across = CeilDivide(r.width, unit);
  const uint64_t least_rows = (job.sums != nullptr ? kUnitsWhenSumming : kUnitsWhenStoring).begin;
  job.general = {across, std::clamp<uint64_t>(uint64_t{shape.blocks} * shape.threads / across, 1,
                                              CeilDivide(r.rows, least_rows))};
  const uint64_t step = job.general.row_step * job.element_size;
  if (job.sums != nullptr) job.local_factor = Shifted(step * r.width);
  if (job.sum_global) job.global_factor = Shifted(step * r.stride);
}

Encoding EncodingOf(const Job& job) {
  if (job.source == Source::kBits || !DrawsWords(job)) return Encoding::kRaw;
  if (job.element_size == 1) return job.groups != nullptr ? Encoding::kScaledFp8 : Encoding::kFp8;
  if (job.element_size == 2)
    return job.narrow.mantissa_bits == 7 ? Encoding::kBf16 : Encoding::kF16;
  return job.element_size == 4 ? Encoding::kF32 : Encoding::kF64;
}

template <typename Matches>
size_t FindKernel(Matches matches) {
  return std::find_if(kKernelKinds.begin(), kKernelKinds.end(), matches) - kKernelKinds.begin();
}

}  // namespace

bool IsFragmented(const Region& region) {
  const Layout layout(region.shape, region.slice);
  return layout.axes().size() > 1 && Elements(region.slice) > kLeastRectangle &&
         layout.run_length() * layout.axes()[0].count < kLeastRectangle;
}

absl::string_view ObstacleTo(const Task& task) {
  const Plan& plan = *task.plan;
  if (plan.Is<init::Orthogonal>()) return "orthogonal";
  if (!plan.random && !plan.Is<init::Constant>()) return "literal, eye or dirac";
  const auto fragmented = [&](const Slice& slice) {
    return IsFragmented({.shape = plan.shape, .slice = slice});
  };
  return fragmented(task.slice) ||
                 (plan.scaling != Scaling::kNone && fragmented(WholeGroups(plan, task.slice)))
             ? "a slice that is cut finely along several axes"
             : "";
}

Job JobToRead(const Piece& piece) {
  const Region& region = piece.task->region;
  Job job;
  job.source = Source::kMemory;
  job.element_size = Info(region.dtype).size;
  job.local_end = piece.range.end;
  job.global_end = Elements(region.shape);
  return job;
}

Job JobToMake(const Piece& piece) {
  const Plan& plan = *piece.task->plan;
  Job job = JobToRead(piece);
  if (piece.zero || (!plan.random && plan.steps.empty() && plan.scaling == Scaling::kNone)) {
    job.source = Source::kPattern;
    job.pattern = piece.zero ? 0 : PatternOf(piece);
    return job;
  }
  job.sequence = plan.sequence;
  job.distribution =
      plan.random ? plan.distribution : AsDistribution(std::get<init::Constant>(plan.init));
  job.source = static_cast<Source>(job.distribution.kind);
  uint8_t* length = job.step_lengths;
  for (const format::Program& step : plan.steps) *length++ = step.size();
  if (const format::NarrowFloat* narrow = Info(plan.dtype).narrow) job.narrow = *narrow;
  if (plan.scaling != Scaling::kNone) job.grid = GridOf(plan, piece.task->slice);
  return job;
}

Checksum ChecksumOf(const Piece& piece, const Sums& sums) {
  const Region& region = piece.task->region;
  const Layout layout(region.shape, region.slice);
  uint64_t global = sums.global;
  if (layout.contiguous()) {
    const uint64_t after = Elements(region.shape) - (layout.GlobalOf(0) + piece.range.end);
    global = CrcShift(CrcPowers(), sums.local, after * Info(region.dtype).size);
  }
  return FromRawCrcs(region, piece.range, sums.local, global);
}

size_t CutJob(const Layout& layout, Range range, LaunchShape shape, Job& job) {
  const bool sums = job.sums != nullptr;
  job.sum_global = sums && !layout.contiguous();
  job.rectangle = NextRectangle(layout, range, sums);
  if (CutAligned(job)) {
    if (sums)
      job.local_factor = Shifted(shape.threads * AlignedUnitElements(job) * job.element_size);
    return FindKernel([&](const KernelKind& kind) {
      return kind.aligned && kind.source == job.source && kind.encoding == EncodingOf(job) &&
             kind.sums == sums;
    });
  }
  CutGeneral(shape, job);
  return GeneralKernelFor(job);
}

size_t GeneralKernelFor(const Job& job) {
  return FindKernel([&](const KernelKind& kind) {
    return kind.element_size == job.element_size && kind.steps == (job.steps != nullptr);
  });
}

uint32_t AssignTiles(size_t kernel, LaunchShape shape, absl::Span<Job> jobs) {
  const KernelKind& kind = kKernelKinds.at(kernel);
  uint64_t units = 0;
  for (const Job& job : jobs) units += job.aligned.count;
  const Range each = kind.sums ? kUnitsWhenSumming : kUnitsWhenStoring;
  const uint64_t per_tile =
      shape.threads * std::clamp(units / shape.blocks / shape.threads, each.begin, each.end);
  uint32_t tiles = 0;
  for (Job& job : jobs) {
    job.first_tile = tiles;
    job.aligned.per_tile = per_tile;
    job.tiles = kind.aligned
                    ? CeilDivide(job.aligned.count, per_tile)
                    : std::min<uint64_t>(
                          shape.blocks,
                          CeilDivide(job.general.across * job.general.row_step, shape.threads));
    tiles += job.tiles;
  }
  return tiles;
}

}  // namespace sameseed::gpu
