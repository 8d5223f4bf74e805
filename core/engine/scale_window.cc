#include "core/engine/scale_window.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/plan/arrangement.h"

namespace sameseed {
namespace {

constexpr uint64_t kWindowGroups = 1 << 22;

// The index, within a slice, of the first element of a band.
uint64_t StartOfBand(const format::GroupGrid& grid, uint64_t band) {
  const uint64_t row = band % grid.groups_down * grid.group_height;
  return (band / grid.groups_down * grid.height + (row == 0 ? 0 : row - grid.row_phase)) *
         grid.width;
}

// The stored elements of a slice's values that lie in these bands.
Range ElementsOf(const Task& task, Range bands) {
  const format::GroupGrid grid = task.grid();
  const uint64_t elements = Elements(task.slice);
  if (elements == 0) return {};
  const uint64_t packing = task.encoding().packing();
  return {StartOfBand(grid, bands.begin) / packing,
          std::min(StartOfBand(grid, bands.end), elements) / packing};
}

}  // namespace

// Finds the amax of all the values that a global scale comes from.
struct ScaleWindow::GlobalSearch {
  const Task task;
  // Null if the values are those of the tensor itself, whose tables then serve.
  std::unique_ptr<Tables> tables;
  ScaleWindow window = ScaleWindow(task, 0);
};

ScaleWindow::ScaleWindow(const Task& task, uint64_t position, std::optional<uint32_t> whole_amax)
    : search_(TaskOf(task.plan, task.reach())),
      has_key_(AmaxKeyOf(task) != nullptr),
      whole_amax_(whole_amax) {
  // An empty slice has no grid, but may have scales: that of the tensor, or those of empty rows.
  const format::GroupGrid grid = task.grid();
  const uint64_t group =
      task.part == Part::kValues ? GroupAt(grid, position * task.packing()).group : position;
  const uint64_t across = grid.groups_across;
  const uint64_t each = std::max<uint64_t>(kWindowGroups / across, 1);
  const uint64_t first = group / across / each * each;
  const uint64_t all = task.part == Part::kGlobalScale
                           ? 0
                           : TaskOf(task.plan, task.slice, Part::kScales).range.size();
  const Range bands = {first, std::min(first + each, all / across)};
  groups_ = {bands.begin * across, bands.end * across};
  elements_ = ElementsOf(task, bands);
  search_.range = ElementsOf(search_, bands);
  *scales_ = {groups_.begin, std::vector<uint32_t>(groups_.size())};
  const bool has_global = task.encoding().has_global_scale();
  if (whole_amax && !has_global) {
    std::ranges::fill(scales_->amax, *whole_amax);
    search_.range = {};
  }
  if (has_global && !whole_amax &&
      (AmaxOf(*task.plan) != nullptr || search_.partial() || !search_.region.whole())) {
    global_.reset(new GlobalSearch{GlobalSearchOf(task)});
    if (AmaxOf(*task.plan) != nullptr)
      global_->tables = std::make_unique<Tables>(absl::MakeSpan(&global_->task, 1));
  }
}

ScaleWindow::~ScaleWindow() = default;

uint64_t ScaleWindow::MemoryNeeded(const Task& task) {
  const Slice groups = TaskOf(task.plan, task.slice, Part::kScales).region.slice;
  const uint64_t most = std::max(kWindowGroups, groups.empty() ? 0 : groups.back().size());
  // Pieces of the window before may still be alive.
  return std::min(Elements(groups), 2 * most) * sizeof(uint32_t);
}

Range ScaleWindow::Covers(const Task& task) const {
  return task.part == Part::kValues   ? elements_
         : task.part == Part::kScales ? groups_
                                      : Range{0, 1};
}

absl::Status ScaleWindow::Step(Dispatcher& dispatcher, ThreadTeam& team, Tables& tables) {
  if (global_ != nullptr && !global_->window.done())
    return global_->window.Step(dispatcher, team, global_->tables ? *global_->tables : tables);
  SAMESEED_RETURN_IF_ERROR(Search(dispatcher, team, tables));
  done_ = search_.range.size() == 0;
  if (!done_ || !has_key_) return absl::OkStatus();
  const std::vector<uint32_t>& found = (global_ != nullptr ? global_->window : *this).scales_->amax;
  if (!whole_amax_ && !found.empty())
    whole_amax_ = dispatcher.cpu().kernels().extremes(found.data(), found.size()).most;
  if (!search_.encoding().has_global_scale()) return absl::OkStatus();
  scales_->global = InDefaultFloatEnvironment([&] {
    return GlobalScaleFor(Info(search_.encoding().scaling).rule,
                          format::BitCast<float>(whole_amax()));
  });
  global_ = nullptr;
  return absl::OkStatus();
}

absl::Status ScaleWindow::Search(Dispatcher& dispatcher, ThreadTeam& team, Tables& tables) {
  std::vector<Piece> pieces;
  Range left = search_.range;
  const uint64_t limit = dispatcher.PieceLimit(search_, false);
  // A piece that has to be gathered from patches may take several times as long.
  const size_t for_each_thread = search_.values().plain() ? 8 : 2;
  while (left.size() > 0 && pieces.size() < for_each_thread * team.size()) {
    Piece piece = Piece::First(search_, left, limit);
    if (!tables.Supply(piece)) {
      if (pieces.empty()) return tables.Step(dispatcher.cpu(), team);
      break;
    }
    left.begin = piece.range.end;
    pieces.push_back(std::move(piece));
  }
  const AmaxTable table = {groups_.begin, absl::MakeSpan(scales_->amax)};
  search_.range = left;
  return team.ForEach(pieces.size(),
                      [&](size_t index) { return dispatcher.FindAmax(pieces[index], table); });
}

}  // namespace sameseed
