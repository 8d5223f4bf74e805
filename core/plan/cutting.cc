#include "core/plan/cutting.h"

#include "core/base/status.h"

namespace sameseed {
namespace {

constexpr uint32_t kTaken = UINT32_MAX;  // In place of a patch's source.
constexpr size_t kMostFresh = 8;

bool IsTaken(const Patch& patch) { return patch.source == kTaken; }

// Appends what passes through to `through`. If anything does, it appends the rest to any `rest`.
absl::Status Cut(const Patch& patch, const IndexMap& second, Budget& budget,
                 std::vector<Patch>& through, std::vector<Patch>* rest = nullptr) {
  const Range own = patch.map.TargetHull();
  if (const Range taken = second.SourceHull(); own.end <= taken.begin || taken.end <= own.begin)
    return absl::OkStatus();
  Composition cut = {.keep_rest = rest != nullptr, .limit = kMostPatchesInTensor};
  Compose(patch.map, second, cut);
  const size_t count = cut.through.size() + cut.rest.size();
  SAMESEED_RETURN_IF_ERROR(CheckPatchCount(count));
  SAMESEED_RETURN_IF_ERROR(budget.Spend(std::max<size_t>(count, 1)));
  if (cut.through.empty()) return absl::OkStatus();
  for (IndexMap& map : cut.through) through.push_back({std::move(map), patch.source});
  for (IndexMap& map : cut.rest) rest->push_back({std::move(map), patch.source});
  return CheckPatchCount(through.size());
}

}  // namespace

absl::StatusOr<std::vector<Patch>> Through(absl::Span<const Patch> patches, const IndexMap& second,
                                           Budget& budget) {
  std::vector<Patch> through;
  for (const Patch& patch : patches) SAMESEED_RETURN_IF_ERROR(Cut(patch, second, budget, through));
  return through;
}

absl::StatusOr<std::vector<Patch>> Through(const Values& values, const IndexMap& second,
                                           Budget& budget) {
  std::vector<Patch> through;
  for (const uint32_t position : values.Near(second))
    SAMESEED_RETURN_IF_ERROR(Cut(values.patch(position), second, budget, through));
  return through;
}

PatchSet::PatchSet(std::vector<Patch> patches) : fresh_(std::move(patches)), size_(fresh_.size()) {}

void PatchSet::Add(Patch patch) {
  fresh_.push_back(std::move(patch));
  ++size_;
}

void PatchSet::IndexTheFresh() {
  std::erase_if(fresh_, IsTaken);
  if (fresh_.size() <= kMostFresh) return;
  for (; !levels_.empty() && levels_.back().patches.size() < 2 * fresh_.size();
       levels_.pop_back()) {
    for (Patch& patch : levels_.back().patches) {
      if (!IsTaken(patch)) fresh_.push_back(std::move(patch));
    }
  }
  MapTree tree(fresh_.size(), [&](size_t i) -> const IndexMap& { return fresh_[i].map; });
  levels_.push_back({std::exchange(fresh_, {}), std::move(tree)});
}

absl::StatusOr<std::vector<Patch>> PatchSet::Take(const IndexMap& second, Budget& budget) {
  IndexTheFresh();
  std::vector<Patch*> near;
  for (Level& level : levels_) {
    level.tree.ForEachNear(second, [&](uint32_t position) {
      near.push_back(&level.patches[position]);
      return true;
    });
  }
  for (Patch& patch : fresh_) near.push_back(&patch);
  SAMESEED_RETURN_IF_ERROR(budget.Spend(near.size() / 64));
  std::vector<Patch> through;
  std::vector<Patch> rest;
  for (Patch* patch : near) {
    if (IsTaken(*patch)) continue;
    const size_t before = through.size();
    SAMESEED_RETURN_IF_ERROR(Cut(*patch, second, budget, through, &rest));
    if (through.size() == before) continue;
    patch->source = kTaken;
    --size_;
  }
  for (Patch& patch : rest) Add(std::move(patch));
  return through;
}

std::vector<Patch> PatchSet::Release() && {
  for (Level& level : levels_) std::ranges::move(level.patches, std::back_inserter(fresh_));
  std::erase_if(fresh_, IsTaken);
  return std::move(fresh_);
}

}  // namespace sameseed
