#include "core/golden/holdings.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

// The distinct slices that are held of one stored tensor, each with the index of its task.
using HeldSlices = std::map<Slice, size_t>;

// Some elements that no slice has, if there are any.
absl::StatusOr<std::optional<Slice>> FindGap(const Shape& shape, const HeldSlices& held) {
  std::vector<Slice> gaps;
  if (Elements(shape) > 0) gaps.push_back(Whole(shape));
  for (const auto& [slice, task] : held) {
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(gaps.size() * sizeof(Range) * shape.size()));
    std::vector<Slice> left;
    for (Slice& gap : gaps) {
      // The slices come in order, so no later one reaches back to it either.
      if (!gap.empty() && gap[0].end <= slice[0].begin) return gap;
      const Slice common = Intersect(gap, slice);
      if (Elements(common) == 0) {
        left.push_back(std::move(gap));
        continue;
      }
      for (size_t axis = 0; axis < gap.size(); ++axis) {
        for (const Range side :
             {Range{gap[axis].begin, common[axis].begin}, Range{common[axis].end, gap[axis].end}}) {
          if (side.size() > 0) left.emplace_back(gap)[axis] = side;
        }
        gap[axis] = common[axis];
      }
    }
    gaps = std::move(left);
  }
  return gaps.empty() ? std::nullopt : std::optional(gaps[0]);
}

std::string ShapeProblem(const Holding& holding, const Shape& shape) {
  if (holding.shape.empty() || holding.shape == shape) return "";
  return absl::StrCat("its whole shape is ", FormatShape(holding.shape), ", but the model's is ",
                      FormatShape(shape));
}

// Completes its slice, and says how it is not of this tensor's form, if it is not.
std::string FormProblem(Holding& holding, const Region& whole) {
  if (holding.dtype.value_or(whole.dtype) != whole.dtype) {
    return absl::StrCat("it is ", Info(*holding.dtype).name, ", but the model's is ",
                        Info(whole.dtype).name);
  }
  if (std::string problem = ShapeProblem(holding, whole.shape); !problem.empty()) return problem;
  while (holding.slice.size() < whole.shape.size())
    holding.slice.push_back(whole.slice[holding.slice.size()]);
  return std::string(At("slice", CheckSlice(holding.slice, whole.shape)).message());
}

}  // namespace

absl::StatusOr<HoldingsCheck> HoldingsCheck::Of(const Selection& selection,
                                                const NameFilter* chosen,
                                                std::vector<Holding> holdings) {
  // A tie may be held under any of its names, so each stands for the task that is no repeat.
  using Stored = std::pair<const Plan*, Part>;
  const auto stored = [&](size_t i) {
    return Stored(selection.origins[i].tensor->plan.get(), selection.tasks[i].part);
  };
  absl::flat_hash_map<Stored, size_t> originals;
  absl::flat_hash_map<absl::string_view, size_t> named;
  for (size_t i = 0; i < selection.tasks.size(); ++i) {
    if (!selection.origins[i].repeat) originals.emplace(stored(i), i);
    named.emplace(selection.tasks[i].name, i);
  }
  absl::flat_hash_map<absl::string_view, const Shape*> computed;
  for (const Model::Computed* buffer : selection.computed)
    computed.emplace(buffer->name, &buffer->shape);

  HoldingsCheck check;
  std::vector<HeldSlices> held(selection.tasks.size());
  for (Holding& holding : holdings) {
    const auto fault = [&](std::string problem) {
      check.faults_.push_back({holding.name, holding.rank, std::move(problem)});
    };
    if (const auto buffer = computed.find(holding.name); buffer != computed.end()) {
      if (std::string problem = ShapeProblem(holding, *buffer->second); !problem.empty())
        fault(problem);
      continue;
    }
    const auto found = named.find(holding.name);
    if (found == named.end()) {
      if (chosen != nullptr && chosen->Matches(holding.name)) fault("the model has no such tensor");
      continue;
    }
    const size_t index = originals.at(stored(found->second));
    const Task& whole = selection.tasks[index];
    if (std::string problem = FormProblem(holding, whole.region); !problem.empty()) {
      fault(problem);
      continue;
    }
    if (Elements(holding.slice) == 0) continue;
    if (!holding.crc64 && !holding.share) {
      return BadInput("ranks: rank ", holding.rank, ": ", Label(holding.name),
                      ": give its crc64 or its share");
    }
    const auto [slice, fresh] = held[index].emplace(holding.slice, check.tasks_.size());
    if (fresh) {
      const Slice values =
          whole.encoding().ValuesBehind(whole.part, whole.plan->shape(), holding.slice);
      check.tasks_.push_back(TaskOf(whole.plan, values, whole.part));
    }
    check.claims_.push_back({std::move(holding), slice->second});
  }
  for (size_t i = 0; i < held.size(); ++i) {
    if (selection.origins[i].repeat) continue;
    const Task& whole = selection.tasks[i];
    SAMESEED_ASSIGN_OR_RETURN(const std::optional<Slice> gap, FindGap(whole.region.shape, held[i]));
    if (!gap) continue;
    check.faults_.push_back(
        {whole.name, std::nullopt,
         held[i].empty() ? "no rank holds it" : "no rank holds [" + FormatSlice(*gap) + "]"});
  }
  return check;
}

std::vector<HoldingFault> HoldingsCheck::Faults(absl::Span<const Checksum> expected) const {
  std::vector<HoldingFault> faults;
  for (const auto& [holding, task] : claims_) {
    const auto differs = [&, &holding = holding](const char* what, std::optional<uint64_t> theirs,
                                                 uint64_t ours) {
      if (theirs.value_or(ours) == ours) return false;
      const std::string where =
          holding.slice.empty() ? "" : " of [" + FormatSlice(holding.slice) + "]";
      faults.push_back({holding.name, holding.rank,
                        absl::StrCat("the ", what, where, " is ", FormatCrc(*theirs),
                                     ", but the model's is ", FormatCrc(ours))});
      return true;
    };
    if (differs("crc64", holding.crc64, expected[task].crc64)) continue;
    // A replica reports a share of 0, and a rank owns only some of the scales that it holds.
    const bool owns_less = holding.share == 0 || tasks_[task].part != Part::kValues;
    if (!holding.crc64 || !owns_less) differs("share", holding.share, expected[task].share);
  }
  faults.insert(faults.end(), faults_.begin(), faults_.end());
  return faults;
}

}  // namespace sameseed
