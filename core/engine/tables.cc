#include "core/engine/tables.h"

#include "core/base/arithmetic.h"
#include "core/engine/norms.h"
#include "core/engine/orthogonal.h"

namespace sameseed {
namespace {

// It need be right only for the sources of `maps`.
std::shared_ptr<TableMaker> NewTable(const Plan& plan, uint32_t position,
                                     absl::Span<const IndexMap> maps) {
  const Source& source = plan.values().sources()[position];
  if (source.Is<init::Orthogonal>()) return std::make_shared<OrthogonalMatrix>(plan, source, maps);
  return std::make_shared<NormTable>(plan, source, maps);
}

}  // namespace

Tables::Tables(const Task& task) : plan_(*task.plan), values_(task.values()) {
  if (!values_.Any(&Source::needs_table)) return;
  const Slice reach = task.reach();
  const Range range = task.encoding().scaled() ? Range{0, Elements(reach)} : task.range;
  const Runs runs(values_.shape(), reach);
  for (const Patch& patch : values_.PatchesIn(reach, range)) {
    if (!values_.sources()[patch.source].needs_table()) continue;
    Use& use = uses_[patch.source];
    use.maps.push_back(patch.map);
    use.end = std::max(use.end, runs.GlobalOf(patch.map.TargetHull().end - 1) + 1);
  }
}

uint64_t Tables::MemoryNeeded(const Task& task) {
  uint64_t memory = 0;
  for (const auto& [source, use] : Tables(task).uses_) {
    memory = SaturatingAdd(memory, NewTable(*task.plan, source, use.maps)->memory_needed());
  }
  return memory;
}

bool Tables::Supply(Piece& piece) {
  if (uses_.empty() || piece.task->part != Part::kValues) return true;
  for (const Patch& patch : piece.patches()) {
    const auto use = uses_.find(patch.source);
    if (use == uses_.end()) continue;
    std::shared_ptr<TableMaker>& table = use->second.table;
    if (table == nullptr) {
      const uint64_t position = Runs(values_.shape(), piece.task->slice)
                                    .GlobalOf(piece.task->Unpacked(piece.range).begin);
      for (auto& [source, other] : uses_) {
        if (other.end <= position) other.table = nullptr;
      }
      table = NewTable(plan_, patch.source, use->second.maps);
    }
    if (!table->done()) {
      unfinished_ = table;
      return false;
    }
    piece.tables[patch.source] = table;
  }
  return true;
}

absl::Status Tables::Step(CpuBackend& cpu, ThreadTeam& team) {
  return std::exchange(unfinished_, nullptr)->Step(cpu, team);
}

}  // namespace sameseed
