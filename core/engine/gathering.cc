#include "core/engine/gathering.h"

#include <algorithm>

#include "core/backend/cpu/gather.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/engine/norms.h"
#include "core/plan/work.h"

namespace sameseed {
namespace {

constexpr size_t kMostPatchesInAPiece = 512;
constexpr uint64_t kElementsInAVisit = 512;
constexpr uint64_t kShortestStretch = 4 * format::kChunkElements;
constexpr uint64_t kLongestStretch = 64 * format::kChunkElements;

// A step hands each thread a few shares of this much work, and makes only so many cuts itself.
constexpr uint64_t kWorkOfAShare = 1 << 17;
constexpr uint64_t kSharesForEachThread = 4;
constexpr size_t kMostCutsInAStep = 2048;

uint64_t StretchFor(uint64_t patches) {
  return std::clamp(patches * kElementsInAVisit, kShortestStretch, kLongestStretch);
}

// It stops counting once it is past `most`.
uint64_t CountPatches(const Piece& piece, size_t most) {
  const Values& values = piece.task->values();
  uint64_t count = 0;
  for (const IndexMap& map : values.MapsOf(piece.task->slice, piece.task->Unpacked(piece.range))) {
    const std::vector<uint32_t> near = values.Near(map, most);
    count = std::max<uint64_t>(count, near.size());
    for (size_t i = 0; values.normalizes() && i < near.size(); ++i) {
      const Source& source = values.sources()[values.patch(near[i]).source];
      if (const auto* rows = std::get_if<Source::NormalizedRows>(&source.rule))
        count = std::max<uint64_t>(count, rows->tensor->patch_count());
    }
  }
  return count;
}

// Takes the second half off a map, along the axis that is worst to read along.
IndexMap Halve(IndexMap& map) {
  const auto* widest = std::ranges::max_element(map.axes, {}, &IndexMap::Axis::source_stride);
  const size_t axis = widest - map.axes.begin();
  IndexMap second = map;
  const uint64_t half = map.axes[axis].size /= 2;
  second.source += half * widest->source_stride;
  second.target += half * widest->target_stride;
  second.axes[axis].size -= half;
  map.Simplify();
  second.Simplify();
  return second;
}

}  // namespace

std::unique_ptr<Gathering> Gathering::IfNeeded(Piece& piece) {
  const Task& task = *piece.task;
  while (!task.values().normalizes()) {
    if (task.values().patch_count() <= kMostPatchesInAPiece ||
        CountPatches(piece, kMostPatchesInAPiece + 1) <= kMostPatchesInAPiece) {
      return nullptr;
    }
    if (piece.range.size() <= format::kChunkElements) break;
    // A piece of constants, or one for a GPU, may be very long. Its patches are then no burden if
    // they follow one another, or if they are large.
    if (!task.values().contiguous() &&
        piece.range.size() >= kElementsInAVisit * CountPatches(piece, SIZE_MAX)) {
      return nullptr;
    }
    piece.range.end -= piece.range.size() / 2;
  }
  const uint64_t each = StretchFor(CountPatches(piece, SIZE_MAX)) / task.packing();
  const uint64_t chunk = format::kChunkElements / task.packing();
  const uint64_t end = (piece.range.begin + each) / chunk * chunk;
  return std::make_unique<Gathering>(
      task, task.Unpacked({piece.range.begin, std::min(end, task.range.end)}));
}

uint64_t Gathering::MemoryNeeded(const Values& values) {
  if (!values.normalizes() && values.patch_count() <= kMostPatchesInAPiece) return 0;
  uint64_t patches = values.patch_count();
  for (const Source& source : values.sources()) {
    if (const auto* rows = std::get_if<Source::NormalizedRows>(&source.rule))
      patches = std::max<uint64_t>(patches, rows->tensor->patch_count());
  }
  // Pieces of the stretch before may still be alive. Only an i64 takes twice the room of an f32.
  return 2 * sizeof(float) * std::min(Elements(values.shape()), 2 * StretchFor(patches));
}

Gathering::Gathering(const Task& task, Range range)
    : plan_(*task.plan), slice_(task.slice), values_(std::make_shared<GatheredValues>()) {
  values_->range = range;
  values_->bytes.reset(new uint8_t[BytesOf(PlainDtype(plan_.encoding()), range.size())]);
  for (IndexMap& map : plan_.values().MapsOf(slice_, range)) AddCuts(nullptr, std::move(map));
}

void Gathering::AddCuts(const Source* normalized, IndexMap to_slice) {
  const Values& values = normalized == nullptr
                             ? plan_.values()
                             : *std::get<Source::NormalizedRows>(normalized->rule).tensor;
  std::vector<uint32_t> positions = values.Near(to_slice);
  std::ranges::reverse(positions);
  if (!positions.empty()) cuts_.push_back({normalized, std::move(to_slice), std::move(positions)});
}

void Gathering::CutNext(Tables& tables) {
  Cuts& cuts = cuts_.back();
  Patch patch;
  Reading reading = {nullptr, nullptr, plan_.encoding(), plan_.name()};
  if (cuts.normalized == nullptr) {
    patch = plan_.values().patch(cuts.positions.back());
    reading.source = &plan_.values().sources()[patch.source];
  } else {
    patch = std::get<Source::NormalizedRows>(cuts.normalized->rule)
                .tensor->patch(cuts.positions.back());
    reading.source = &cuts.normalized->input->sources()[patch.source];
    reading.table =
        static_cast<NormTable&>(*tables.Of(*cuts.normalized)).InputTable(*reading.source);
    reading.encoding = {};
  }
  Composition composed;
  Compose(patch.map, cuts.to_slice, composed);
  for (IndexMap& map : composed.through) chores_.push_back({reading, std::move(map)});
  cuts.positions.pop_back();
  if (cuts.positions.empty()) cuts_.pop_back();
}

void Gathering::Expand(Chore chore) {
  const Source* source = chore.reading.source;
  Composition composed;
  Compose(*std::get<Source::NormalizedRows>(source->rule).to_input, chore.map, composed);
  for (IndexMap& map : composed.through) AddCuts(source, std::move(map));
  scalings_.push_back(std::move(chore));
}

absl::Status Gathering::Step(CpuBackend& cpu, ThreadTeam& team, Tables& tables) {
  std::vector<std::vector<Chore>> shares;
  uint64_t work_of_last = kWorkOfAShare;
  for (size_t cuts = 0; cuts < kMostCutsInAStep && !done();) {
    if (chores_.empty() && !cuts_.empty()) {
      CutNext(tables);
      ++cuts;
      continue;
    }
    if (chores_.empty()) {
      if (!shares.empty()) break;  // Values are written before they are scaled.
      chores_ = std::exchange(scalings_, {});
      is_scaling_ = true;
    }
    Chore& next = chores_.back();
    const Source& source = *next.reading.source;
    if (source.needs_table() && next.reading.table == nullptr) {
      const std::shared_ptr<TableMaker> table = tables.Of(source);
      if (!table->done() && shares.empty()) return table->Step(cpu, team);
      if (!table->done()) break;
      next.reading.table = tables_.emplace_back(table).get();
    }
    // Scattering a value takes about as long as making a plain one.
    const uint64_t work = next.map.size() * (1 + CeilDivide(source.Cost(), 16)) + kWorkOfAPatch;
    const bool expands = source.Is<Source::NormalizedRows>() && !is_scaling_;
    if (!expands && work > 2 * kWorkOfAShare) {
      Chore second = {next.reading, Halve(next.map)};
      chores_.push_back(std::move(second));
      continue;
    }
    if (!expands && work_of_last >= kWorkOfAShare) {
      if (shares.size() == kSharesForEachThread * team.size()) break;
      shares.emplace_back();
      work_of_last = 0;
    }
    Chore chore = std::move(next);
    chores_.pop_back();
    if (expands) {
      Expand(std::move(chore));
    } else {
      shares.back().push_back(std::move(chore));
      work_of_last += work;
    }
  }
  return team.ForEach(shares.size(), [&](size_t index) {
    for (const Chore& chore : shares[index]) SAMESEED_RETURN_IF_ERROR(Do(cpu.kernels(), chore));
    return absl::OkStatus();
  });
}

absl::Status Gathering::Do(const CpuKernels& kernels, const Chore& chore) const {
  const uint64_t first = values_->range.begin;
  if (!is_scaling_) return Gather(kernels, chore.reading, chore.map, first, values_->bytes.get());
  static_cast<const NormTable*>(chore.reading.table)
      ->Normalize(chore.map, first, reinterpret_cast<float*>(values_->bytes.get()));
  return absl::OkStatus();
}

bool Gathering::Supply(Piece& piece) const {
  const Task& task = *piece.task;
  const uint64_t first = task.Unpacked(piece.range).begin;
  const Range range = values_->range;
  if (task.slice != slice_ || first < range.begin || first >= range.end) return false;
  piece.range.end = std::min(
      {piece.range.end, range.end / task.packing(), piece.range.begin + format::kChunkElements});
  piece.gathered = values_;
  return true;
}

}  // namespace sameseed
