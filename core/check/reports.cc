#include "core/check/reports.h"

#include <algorithm>

#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/check/compare.h"
#include "core/plan/work.h"

namespace sameseed {
namespace {

std::string ShapeProblem(const Report& report, const Shape& shape) {
  if (report.shape.empty() || report.shape == shape) return "";
  return absl::StrCat("its whole shape is ", FormatShape(report.shape), ", but the model's is ",
                      FormatShape(shape));
}

// Completes the report's slice, and says how the report is not of this tensor's form, if it is not.
std::string FormProblem(Report& report, const Region& whole) {
  if (report.dtype.value_or(whole.dtype) != whole.dtype) {
    return absl::StrCat("it is ", Info(*report.dtype).name, ", but the model's is ",
                        Info(whole.dtype).name);
  }
  if (std::string problem = ShapeProblem(report, whole.shape); !problem.empty()) return problem;
  while (report.slice.size() < whole.shape.size())
    report.slice.push_back(whole.slice[report.slice.size()]);
  return std::string(At("slice", CheckSlice(report.slice, whole.shape)).message());
}

}  // namespace

ReportCheck::ReportCheck(const Selection& selection, std::optional<NameFilter> chosen)
    : selection_(selection),
      chosen_(std::move(chosen)),
      rows_(selection.Rows()),
      kept_(selection.tasks.size()) {
  for (size_t row = 0; row < rows_.size(); ++row) row_of_name_.emplace(rows_[row].name, row);
  for (const Model::Computed* buffer : selection.computed)
    computed_.emplace(buffer->name, &buffer->shape);
}

void ReportCheck::AddFault(Fault fault, std::vector<Fault>& list) {
  ++fault_count_;
  if (list.size() < kMostFaultsKept) list.push_back(std::move(fault));
}

absl::Status ReportCheck::Add(Report report) {
  const auto fault = [&](std::string problem) {
    if (problem.empty()) return absl::OkStatus();
    const uint64_t size = other_faults_.size() < kMostFaultsKept ? report.name.size() + 512 : 0;
    AddFault({std::move(report.name), report.rank, std::move(problem)}, other_faults_);
    return Allowance::Charge(size);
  };
  const auto row = row_of_name_.find(report.name);
  if (row == row_of_name_.end()) {
    if (const auto buffer = computed_.find(report.name); buffer != computed_.end())
      return fault(ShapeProblem(report, *buffer->second));
    return fault(chosen_ && chosen_->Matches(report.name) ? "the model has no such tensor" : "");
  }
  const size_t task = rows_[row->second].task;
  if (std::string problem = FormProblem(report, selection_.tasks[task].region); !problem.empty())
    return fault(std::move(problem));
  if (Elements(report.slice) == 0) return absl::OkStatus();
  if (!report.crc64 && !report.share) {
    return BadInput("ranks: rank ", report.rank, ": ", Label(report.name),
                    ": give its crc64 or its share");
  }
  const uint64_t on_heap = report.slice.size() > 2 ? 2 * sizeof(Range) * report.slice.size() : 0;
  kept_[task].push_back({{report.rank, std::move(report.slice), report.share.value_or(0)},
                         report.crc64.value_or(0),
                         row->second,
                         report.crc64.has_value(),
                         report.share.has_value()});
  // The list has room to spare, and Close copies some of it.
  return Allowance::Charge(3 * sizeof(Kept) + on_heap);
}

absl::Status ReportCheck::Close(std::optional<CrcOfTask> crc64) {
  for (std::vector<Kept>& reports : kept_) {
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(0));
    const auto before = [](const Kept& a, const Kept& b) {
      return a.holding.slice < b.holding.slice;
    };
    if (!std::ranges::is_sorted(reports, before)) std::ranges::stable_sort(reports, before);
  }
  std::vector<bool> doubted(kept_.size(), true);
  if (crc64) {
    SAMESEED_RETURN_IF_ERROR(ClearThoseThatAddUp(*crc64, doubted));
  }
  for (size_t task = 0; task < kept_.size(); ++task) {
    if (!doubted[task]) {
      kept_[task] = {};
      continue;
    }
    std::vector<Slice> slices;
    for (const Kept& kept : kept_[task]) {
      if (slices.empty() || slices.back() != kept.holding.slice)
        slices.push_back(kept.holding.slice);
    }
    const Task& whole = selection_.tasks[task];
    SAMESEED_ASSIGN_OR_RETURN(const auto gap, FindGap(whole.region.shape, slices));
    if (!gap) continue;
    AddFault({whole.name, std::nullopt,
              slices.empty() ? "no rank holds it" : "no rank holds [" + FormatSlice(*gap) + "]"},
             other_faults_);
  }
  return absl::OkStatus();
}

absl::Status ReportCheck::ClearThoseThatAddUp(CrcOfTask crc64, std::vector<bool>& doubted) const {
  Inventory held;
  for (size_t task = 0; task < kept_.size(); ++task) {
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(4 * sizeof(Inventory::Entry)));
    std::optional<std::vector<Holding>> holdings = SharesOf(task);
    if (!holdings) continue;
    const Task& whole = selection_.tasks[task];
    SAMESEED_ASSIGN_OR_RETURN(Assembly assembly,
                              Assemble(whole.region.shape, *std::move(holdings),
                                       [](uint64_t rank) { return absl::StrCat("rank ", rank); }));
    held.entries[whole.name] = {.dtype = whole.region.dtype,
                                .shape = whole.region.shape,
                                .crc64 = assembly.crc64,
                                .problem = std::move(assembly.problem)};
  }
  doubted.assign(doubted.size(), false);
  const Inventory expected = Inventory::Of(selection_, crc64);
  for (const Difference& difference : Compare(expected, held, Equality::kBytes).differences)
    doubted[rows_[row_of_name_.at(difference.name)].task] = true;
  return absl::OkStatus();
}

// One holding for each distinct slice. Empty if a share is unknown, or if the reports conflict.
std::optional<std::vector<Holding>> ReportCheck::SharesOf(size_t task) const {
  const Task& whole = selection_.tasks[task];
  std::vector<Holding> holdings;
  for (Position position = {task}; position.report < kept_[task].size();) {
    const absl::Span<const Kept> replicas = NextReplicas(position);
    const Slice& slice = replicas[0].holding.slice;
    const auto* hashed = std::ranges::find_if(replicas, &Kept::has_crc64);
    std::optional<uint64_t> share;
    if (hashed != replicas.end()) share = ShareFromCrc(whole.region, slice, hashed->crc64);
    for (const Kept& kept : replicas) {
      if (kept.has_crc64 && kept.crc64 != hashed->crc64) return std::nullopt;
      if (!ShareCounts(kept)) continue;
      if (share.value_or(kept.holding.share) != kept.holding.share) return std::nullopt;
      share = kept.holding.share;
    }
    // A crc64 that gives no share is only as good as a share that the same rank sent with it.
    const auto has_both = [&](const Kept& kept) { return kept.has_crc64 && ShareCounts(kept); };
    const bool vouched = hashed == replicas.end() || std::ranges::any_of(replicas, has_both) ||
                         Runs(whole.region.shape, slice).contiguous();
    if (!share || !vouched) return std::nullopt;
    holdings.push_back({replicas[0].holding.holder, slice, *share});
  }
  return holdings;
}

// Beside a crc64, a replica reports a share of 0, and a rank owns only some of its scales.
bool ReportCheck::ShareCounts(const Kept& kept) const {
  const bool is_values = selection_.tasks[rows_[kept.row].task].part == Part::kValues;
  return kept.has_share && (!kept.has_crc64 || (kept.holding.share != 0 && is_values));
}

absl::Span<const ReportCheck::Kept> ReportCheck::NextReplicas(Position& position) const {
  while (position.task < kept_.size() && position.report == kept_[position.task].size())
    position = {position.task + 1};
  if (position.task == kept_.size()) return {};
  const std::vector<Kept>& reports = kept_[position.task];
  const size_t first = position.report;
  while (position.report < reports.size() &&
         reports[position.report].holding.slice == reports[first].holding.slice) {
    ++position.report;
  }
  return absl::MakeSpan(reports).subspan(first, position.report - first);
}

std::vector<Task> ReportCheck::NextTasks(Position& position, size_t most) const {
  std::vector<Task> tasks;
  while (tasks.size() < most) {
    const absl::Span<const Kept> replicas = NextReplicas(position);
    if (replicas.empty()) break;
    const Task& whole = selection_.tasks[rows_[replicas[0].row].task];
    const Slice values =
        whole.encoding().ValuesBehind(whole.part, whole.plan->shape(), replicas[0].holding.slice);
    tasks.push_back(TaskOf(whole.plan, values, whole.part));
  }
  return tasks;
}

uint64_t ReportCheck::WorkInDoubt(size_t at_once) const {
  uint64_t work = 0;
  for (Position position = resolved_; position.task < kept_.size() && Allowance::Charge(0).ok();)
    work = SaturatingAdd(work, WorkOf(NextTasks(position, at_once)));
  return work;
}

std::vector<Task> ReportCheck::NextInDoubt(size_t most) const {
  Position position = resolved_;
  return NextTasks(position, most);
}

void ReportCheck::Resolve(absl::Span<const Checksum> expected) {
  for (const Checksum& right : expected) {
    for (const Kept& kept : NextReplicas(resolved_)) {
      const bool wrong_crc64 = kept.has_crc64 && kept.crc64 != right.crc64;
      if (!wrong_crc64 && !(ShareCounts(kept) && kept.holding.share != right.share)) continue;
      const Slice& slice = kept.holding.slice;
      AddFault({rows_[kept.row].name, kept.holding.holder,
                absl::StrCat(wrong_crc64 ? "the crc64" : "the share",
                             slice.empty() ? "" : " of [" + FormatSlice(slice) + "]", " is ",
                             FormatCrc(wrong_crc64 ? kept.crc64 : kept.holding.share),
                             ", but the model's is ",
                             FormatCrc(wrong_crc64 ? right.crc64 : right.share))},
               wrong_values_);
    }
  }
}

std::vector<Fault> ReportCheck::faults() const {
  std::vector<Fault> faults = wrong_values_;
  faults.insert(faults.end(), other_faults_.begin(), other_faults_.end());
  faults.resize(std::min(faults.size(), kMostFaultsKept));
  return faults;
}

}  // namespace sameseed
