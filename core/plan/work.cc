#include "core/plan/work.h"

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_set.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/index/runs.h"
#include "core/plan/table_schedule.h"

namespace sameseed {
namespace {

constexpr uint64_t kWorkOfATask = 640;
constexpr uint64_t kWorkOfATable = 1024;

// The costs of single elements are in sixteenths, as Source::Cost is.
uint64_t Times(uint64_t elements, uint64_t sixteenths) {
  return static_cast<uint64_t>(
      std::min<__uint128_t>((__uint128_t{elements} * sixteenths + 15) / 16, UINT64_MAX));
}

// A run of a source needs a Philox block of its own, and a run of a slice needs a place in the
// whole tensor's checksum. Either is worth about this much.
uint64_t CostOfRuns(uint64_t length) {
  constexpr uint64_t kWorkOfARun = 24;
  constexpr uint64_t kLongRun = 256;  // From here on, that hardly shows.
  return length >= kLongRun ? 0 : 16 * kWorkOfARun / std::max<uint64_t>(length, 4);
}

uint64_t CostOfSlice(const Shape& shape, const Slice& slice) {
  if (Elements(slice) == 0) return 0;
  const Runs runs(shape, slice);
  return runs.contiguous() ? 0 : CostOfRuns(runs.run_length());
}

// A patch is read along the axis that is closest in its source, a chunk of the target at a time.
uint64_t WorkOfPatch(const IndexMap& map, const Source& source) {
  constexpr uint64_t kCostOfGathering = 16;
  uint64_t cost = source.Cost();
  const auto* along = std::ranges::min_element(
      map.axes, {}, [](const IndexMap::Axis& axis) { return axis.source_stride - 1; });
  if (along != map.axes.end()) {
    const uint64_t in_chunk = CeilDivide(format::kChunkElements, along->target_stride);
    const uint64_t run = along->source_stride == 1 ? std::min(along->size, in_chunk) : 1;
    if (run < map.size()) cost += CostOfRuns(run);
    if (!map.contiguous() || along != &map.axes.back()) cost += kCostOfGathering;
  }
  return Times(map.size(), cost);
}

// One pass over some of the values, without their tables.
uint64_t WorkOfPass(const Values& values, const Slice& slice, Range range) {
  if (values.plain())
    return Times(range.size(), values.greatest_cost() + CostOfSlice(values.shape(), slice));
  const std::vector<Patch> patches = CountedPatchesIn(values, slice, range);
  uint64_t work = kWorkOfAPatch * (std::max<size_t>(patches.size(), 1) - 1);
  for (const Patch& patch : patches) {
    const Source& source = values.sources()[patch.source];
    work = SaturatingAdd(work, WorkOfPatch(patch.map, source));
    if (const auto* rows = std::get_if<Source::NormalizedRows>(&source.rule)) {
      const uint64_t inner = rows->tensor->patch_count();
      const uint64_t share = inner * __uint128_t{patch.map.size()} / Elements(source.shape);
      work = SaturatingAdd(work, kWorkOfAPatch * (1 + share));
    }
  }
  return work;
}

uint64_t WorkOfTable(const TableSchedule::Entry& entry) {
  const Shape& matrix = entry.source->input->shape();
  const uint64_t count = entry.wanted.size();
  if (entry.source->Is<init::Orthogonal>()) {
    // QR takes about 2mn^2 multiply-adds, and 48 of those take as long as one element.
    const uint64_t column = std::max(matrix[0], matrix[1]) * (28 + count / 24);
    return kWorkOfATable + count * (column + kWorkOfATable / 2);
  }
  const uint64_t sums = SaturatingMultiply(count, kWorkOfANorm + 3 * matrix[1]);
  return SaturatingAdd(SaturatingAdd(kWorkOfATable, sums), WorkOf({entry.InputTask()}));
}

}  // namespace

uint64_t ElementCost(const Task& task) {
  if (task.part != Part::kValues) return 1;
  const uint64_t cost =
      task.values().greatest_cost() + 2 * CostOfSlice(task.plan->shape(), task.slice);
  const uint64_t of_a_value = CeilDivide(std::max<uint64_t>(cost, 1), 16);
  return std::bit_floor(std::min<uint64_t>(of_a_value * task.packing(), format::kChunkElements));
}

std::vector<uint64_t> WorkOfEach(absl::Span<const Task> tasks) {
  std::vector<uint64_t> works(tasks.size());
  absl::flat_hash_set<const void*> searched;
  bool has_tables = false;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    const Values& values = task.values();
    if (task.range.size() == 0) continue;
    has_tables |= values.has_tables();
    const auto add = [&](uint64_t work) { works[i] = SaturatingAdd(works[i], work); };
    if (i > 0) add(kWorkOfATask);
    const bool scaled = task.encoding().scaled();
    if (task.part == Part::kValues) {
      const Range range = task.Unpacked(task.range);
      add(WorkOfPass(values, task.slice, range));
      add(Times(range.size(), CostOfSlice(task.plan->shape(), task.slice)));
    } else {
      add(task.range.size());
    }
    if (!scaled || IsPreparedBefore(tasks, i)) continue;
    const Slice reach = task.reach();
    const void* key = AmaxKeyOf(task);
    const bool is_known = key != nullptr && !searched.insert(key).second;
    const bool has_global = task.encoding().has_global_scale();
    if (has_global || !is_known) add(WorkOfPass(values, reach, {0, Elements(reach)}));
    if (!has_global || is_known) continue;
    if (key != task.plan.get()) {
      const Task search = GlobalSearchOf(task);
      add(WorkOf({TaskOf(search.plan, search.slice, Part::kScales)}));
    } else if (task.slice != Whole(values.shape())) {
      add(WorkOfPass(values, Whole(values.shape()), {0, Elements(values.shape())}));
    }
  }
  if (!has_tables) return works;
  for (const TableSchedule::Entry& entry : TableSchedule::Of(tasks).entries)
    works[entry.last_task] = SaturatingAdd(works[entry.last_task], WorkOfTable(entry));
  return works;
}

uint64_t WorkOf(absl::Span<const Task> tasks, uint64_t passes) {
  uint64_t total = 0;
  for (const uint64_t work : WorkOfEach(tasks)) total = SaturatingAdd(total, work);
  return SaturatingMultiply(total, passes);
}

absl::Status CheckWork(uint64_t work, uint64_t limit) {
  if (limit == 0 || work <= limit) return absl::OkStatus();
  return BadInput("the request takes the work of ", work, " elements, over the server's limit of ",
                  limit, "; ask for less at once, or raise its --max-work");
}

}  // namespace sameseed
