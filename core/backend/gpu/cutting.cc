#include "core/backend/gpu/cutting.h"

#include <algorithm>
#include <bit>

#include "core/backend/cpu/cpu_backend.h"
#include "core/backend/gpu/kernels.h"
#include "core/base/arithmetic.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/plan/arrangement.h"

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

bool DrawsWords(const KernelJob& job) { return job.input < Input::kPattern; }

uint64_t Shifted(uint64_t bytes) { return CrcShift(CrcPowers(), format::kCrcOne, bytes); }

// Every 8 bytes of a patch that is an unscaled constant.
uint64_t PatternOf(const Task& task, const Patch& patch) {
  const size_t size = task.BytesOf(1);
  const Piece first = {&task, {patch.map.target, patch.map.target + 1}};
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

// What lies ahead of one target of a contiguous map, on the side of its sources.
struct Ahead {
  // How many rows of this width follow at a regular stride, and that stride.
  std::pair<uint64_t, uint64_t> RowsOf(uint64_t width) const {
    if (width == run && width == left) return {rows, stride};
    return {left / width, width * step};
  }

  uint64_t source = 0;
  uint64_t step = 1;  // Between the elements of a run.
  uint64_t run = 1;
  uint64_t left = 1;  // In this run.
  uint64_t rows = 1;  // Runs from this one on that lie `stride` apart.
  uint64_t stride = 0;
};

// Without `stepping`, a run's sources are consecutive.
Ahead LookAhead(IndexMap map, uint64_t target, bool stepping) {
  if (map.axes.empty() || (!stepping && map.axes.back().source_stride != 1)) {
    map.axes.push_back({1, 1, 1});
  }
  const uint64_t offset = target - map.target;
  const IndexMap::Axis& inner = map.axes.back();
  Ahead ahead = {Runs(map).GlobalOf(offset), inner.source_stride, inner.size,
                 inner.size - offset % inner.size};
  if (map.axes.size() > 1) {
    const IndexMap::Axis& outer = map.axes[map.axes.size() - 2];
    ahead.rows = outer.size - offset / inner.size % outer.size;
    ahead.stride = outer.source_stride;
  }
  return ahead;
}

// The largest rectangle that starts at `range.begin`.
Rectangle NextRectangle(const IndexMap& slice, const IndexMap& patch, Range range, bool sums) {
  const Ahead global = LookAhead(slice, range.begin, false);
  const Ahead source = LookAhead(patch, range.begin, true);
  const uint64_t width = std::min({global.left, source.left, range.size()});
  const auto [global_rows, stride] = global.RowsOf(width);
  const auto [source_rows, source_stride] = source.RowsOf(width);
  uint64_t rows = std::min({range.size() / width, global_rows, source_rows});
  // Aligned kernels sum only consecutive bytes, so rows that are long enough go one at a time.
  if (sums && width >= uint64_t{1} << 18) rows = 1;
  return {range.begin, global.source, width,         rows,
          stride,      source.source, source_stride, source.step};
}

// Makes a rectangle of one row into rows of this width.
void Fold(Rectangle& r, uint64_t width, uint64_t rows) {
  r.width = r.stride = width;
  r.source_stride = width * r.source_step;
  r.rows = rows;
}

uint64_t AlignedUnitElements(const KernelJob& job) {
  if (job.paired) return 32;
  return DrawsWords(job) ? UnitElements(job.element_size) : 16 / job.element_size;
}

// Whether a unit could start this many elements into the job's first row.
bool IsAlignedAt(const KernelJob& job, uint64_t column) {
  return (reinterpret_cast<uintptr_t>(job.bytes) + job.BytesOf(column)) % 16 == 0 &&
         (!DrawsWords(job) ||
          PositionOf(job.sequence, job.rectangle.first_source + column).lane == 0) &&
         (job.groups == nullptr || (job.rectangle.first_local + column) % kRoundElements == 0);
}

// A divisor past 2^31 is given as 2^31, which also divides every dividend to 0.
Divisor DivisorOf(uint64_t value) {
  value = std::min(value, uint64_t{1} << 31);
  const auto shift = static_cast<uint32_t>(std::bit_width(value - 1));
  return {format::Low(value), format::Low(CeilDivide(uint64_t{1} << (31 + shift), value)), shift};
}

// Whether each round of the job lies within one scaling group, and can find it with 31 bits.
bool HasRounds(const KernelJob& job) {
  const format::GroupGrid& grid = job.grid;
  const uint64_t rounds = job.local_end / kRoundElements;
  return grid.width % kRoundElements == 0 && grid.column_phase % kRoundElements == 0 &&
         rounds + grid.row_phase + grid.column_phase / kRoundElements < uint64_t{1} << 31;
}

RoundGrid RoundsOf(const format::GroupGrid& grid) {
  return {DivisorOf(grid.height),        DivisorOf(grid.width / kRoundElements),
          DivisorOf(grid.group_height),  DivisorOf(CeilDivide(grid.group_width, kRoundElements)),
          format::Low(grid.row_phase),   format::Low(grid.column_phase / kRoundElements),
          format::Low(grid.groups_down), format::Low(grid.groups_across)};
}

// Whether any of the job could go to an aligned kernel.
bool HasAlignedKernel(const KernelJob& job) {
  return job.action == Action::kFill && job.steps == nullptr && job.rectangle.source_step == 1 &&
         (job.input != Input::kPattern || job.sums == nullptr) &&
         (job.groups == nullptr || HasRounds(job));
}

// Narrows the job to the whole units at its start, unless there are none.
bool CutAligned(KernelJob& job) {
  if (!HasAlignedKernel(job) || !IsAlignedAt(job, 0)) return false;
  Rectangle& r = job.rectangle;
  const uint64_t unit = AlignedUnitElements(job);
  const uint64_t block = DrawsWords(job) ? PositionOf(job.sequence, r.first_source).block : 0;
  const uint64_t words_before_carry =
      DrawsWords(job) ? 4 * ((uint64_t{1} << 32) - format::Low(block)) : UINT64_MAX;
  const uint64_t most = std::min(kMostUnits * unit, words_before_carry) / unit * unit;
  if (r.rows > 1 && r.width > most) r.rows = 1;
  if (r.rows > 1) {
    if (job.sums != nullptr || r.width % unit != 0 || r.source_stride % 4 != 0 ||
        r.source_stride < r.width) {
      return false;
    }
    r.rows =
        std::min({r.rows, most / r.width, (words_before_carry - r.width) / r.source_stride + 1});
  } else {
    if (std::min(r.width, most) < unit) return false;
    Fold(r, std::min(r.width / unit * unit, most), 1);
  }
  const uint64_t across = r.width / unit;
  if (job.groups != nullptr) job.rounds = RoundsOf(job.grid);
  job.aligned = {.first_block = block,
                 .count = format::Low(across * r.rows),
                 .row = DivisorOf(across),
                 .row_gap = format::Low((r.source_stride - r.width) / 4)};
  return true;
}

// Narrows the job to what comes before the next aligned unit, or folds a long run into rows.
void CutGeneral(LaunchShape shape, KernelJob& job) {
  Rectangle& r = job.rectangle;
  const uint64_t unit = UnitElements(job.element_size);
  if (r.rows < kUnitsWhenSumming.begin && r.width > 1024 * unit * shape.threads) r.rows = 1;
  if (r.rows == 1) {
    uint64_t length = r.width;
    for (uint64_t column = AlignedUnitElements(job); column > 0; --column) {
      if (r.width > 2 * unit && HasAlignedKernel(job) && IsAlignedAt(job, column)) length = column;
    }
    const uint64_t width = std::min(length, unit * shape.threads);
    Fold(r, width, length / width);
  }
  const uint64_t across = CeilDivide(r.width, unit);
  const uint64_t least_rows = (job.sums != nullptr ? kUnitsWhenSumming : kUnitsWhenStoring).begin;
  job.general = {across, std::clamp<uint64_t>(uint64_t{shape.blocks} * shape.threads / across, 1,
                                              CeilDivide(r.rows, least_rows))};
  const uint64_t step = job.general.row_step;
  if (job.sums != nullptr) job.local_factor = Shifted(job.BytesOf(step * r.width));
  if (job.sum_global) job.global_factor = Shifted(job.BytesOf(step * r.stride));
}

Packing PackingOf(const KernelJob& job) {
  if (job.input == Input::kBits || !DrawsWords(job)) return Packing::kRaw;
  const bool divides = Divides(job.rule);
  if (job.paired && job.narrow.mantissa_bits == 0) return Packing::kDividedI4;
  if (job.paired) return divides ? Packing::kDividedFp4 : Packing::kScaledFp4;
  if (job.groups != nullptr) return divides ? Packing::kDividedFp8 : Packing::kScaledFp8;
  if (job.element_size == 1) return Packing::kFp8;
  if (job.element_size == 2) return job.narrow.mantissa_bits == 7 ? Packing::kBf16 : Packing::kF16;
  return job.element_size == 4 ? Packing::kF32 : Packing::kF64;
}

// Whether a byte of 4-bit values could be written by two threads.
bool SplitsPairs(const Patch& patch) {
  const auto& axes = patch.map.axes;
  return patch.map.target % 2 != 0 || axes.empty() || axes.back().size % 2 != 0 ||
         axes.back().target_stride != 1 ||
         std::any_of(axes.begin(), axes.end() - 1,
                     [](const IndexMap::Axis& axis) { return axis.target_stride % 2 != 0; });
}

template <typename Matches>
size_t FindKernel(Matches matches) {
  return std::find_if(kKernelKinds.begin(), kKernelKinds.end(), matches) - kKernelKinds.begin();
}

}  // namespace

bool IsFragmented(const Region& region) {
  const Runs runs(region.shape, region.slice);
  return runs.axes().size() > 1 && Elements(region.slice) > kLeastRectangle &&
         runs.run_length() * runs.axes()[0].count < kLeastRectangle;
}

absl::string_view ObstacleTo(const Task& task) {
  const Values& values = task.values();
  for (const Source& source : values.sources()) {
    if (source.Is<init::Orthogonal>()) return "orthogonal";
    if (source.needs_table()) return "norms";
    if (source.distribution() == nullptr && !source.Is<init::Constant>())
      return "literal, eye or dirac";
  }
  if (values.rectangles() > kLeastRectangle + Elements(values.shape()) / kLeastRectangle) {
    return "a tensor that is finely interleaved";
  }
  if (task.encoding().packing() > 1 && std::ranges::any_of(values.patches(), SplitsPairs)) {
    return "4-bit values whose bytes are shared between parts";
  }
  if (AmaxOf(*task.plan) != nullptr) {
    if (const absl::string_view obstacle = ObstacleTo(GlobalSearchOf(task)); !obstacle.empty())
      return obstacle;
  }
  const auto fragmented = [&](const Slice& slice) {
    return IsFragmented({.shape = values.shape(), .slice = slice});
  };
  return fragmented(task.slice) || fragmented(task.reach())
             ? "a slice that is cut finely along several axes"
             : "";
}

KernelJob JobFor(const Piece& piece) {
  const Task& task = *piece.task;
  KernelJob job;
  job.input = Input::kMemory;
  job.element_size = task.BytesOf(1);
  job.local_end = piece.range.end;
  job.global_end = Elements(task.region.shape);
  return job;
}

void SetSource(const Task& task, const Patch& patch, KernelJob& job) {
  if (const format::NarrowFloat* narrow = Info(task.encoding().dtype).narrow) job.narrow = *narrow;
  job.rule = Info(task.encoding().scaling).rule;
  job.grid = task.grid();
  job.paired = task.packing() > 1;
  if (job.paired) job.element_size = 1;
  job.local_end *= task.packing();
  job.global_end *= task.packing();
  const Source& source = task.values().sources()[patch.source];
  if (!source.computes() && !task.encoding().scaled()) {
    job.input = Input::kPattern;
    job.pattern = PatternOf(task, patch);
    return;
  }
  job.sequence = source.sequence;
  job.distribution = source.distribution() != nullptr
                         ? *source.distribution()
                         : AsDistribution(std::get<init::Constant>(source.rule));
  job.input = static_cast<Input>(job.distribution.kind);
  uint8_t* length = job.step_lengths;
  for (const format::Program& step : source.steps) *length++ = step.size();
}

Range GroupsOf(const Piece& piece) {
  const format::GroupGrid grid = piece.task->grid();
  const Range range = piece.task->Unpacked(piece.range);
  const uint64_t first = GroupAt(grid, range.begin).group;
  const uint64_t last = GroupAt(grid, range.end - 1).group;
  return {first - first % grid.groups_across,
          last - last % grid.groups_across + grid.groups_across};
}

absl::Status StepFailed() { return BadInput("a step gives a value that cannot be stored"); }

Checksum ChecksumOf(const Piece& piece, const Sums& sums) {
  const Region& region = piece.task->region;
  const Runs runs(region.shape, region.slice);
  uint64_t global = sums.global;
  if (runs.contiguous()) {
    const uint64_t after = Elements(region.shape) - (runs.GlobalOf(0) + piece.range.end);
    global = CrcShift(CrcPowers(), sums.local, BytesOf(region.dtype, after));
  }
  return FromRawCrcs(region, piece.range, sums.local, global);
}

size_t CutJob(const IndexMap& slice, const IndexMap& patch, Range range, LaunchShape shape,
              KernelJob& job) {
  const bool sums = job.sums != nullptr;
  job.sum_global = sums && slice.SourceHull().size() != slice.size();
  job.rectangle = NextRectangle(slice, patch, range, sums);
  if (CutAligned(job)) {
    if (sums) job.local_factor = Shifted(job.BytesOf(shape.threads * AlignedUnitElements(job)));
    return FindKernel([&](const KernelKind& kind) {
      return kind.aligned && kind.input == job.input && kind.packing == PackingOf(job) &&
             kind.sums == sums;
    });
  }
  CutGeneral(shape, job);
  return GeneralKernelFor(job);
}

size_t GeneralKernelFor(const KernelJob& job) {
  return FindKernel([&](const KernelKind& kind) {
    return kind.element_size == job.element_size && kind.steps == (job.steps != nullptr);
  });
}

uint32_t AssignTiles(size_t kernel, LaunchShape shape, absl::Span<KernelJob> jobs) {
  const KernelKind& kind = kKernelKinds.at(kernel);
  uint64_t units = 0;
  for (const KernelJob& job : jobs) units += job.aligned.count;
  const Range each = kind.sums ? kUnitsWhenSumming : kUnitsWhenStoring;
  const uint64_t per_tile =
      shape.threads * std::clamp(units / shape.blocks / shape.threads, each.begin, each.end);
  uint32_t tiles = 0;
  for (KernelJob& job : jobs) {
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
