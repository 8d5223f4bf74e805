#include "core/engine/scale_window.h"

#include <algorithm>

#include "core/base/float_environment.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

constexpr uint64_t kWindowGroups = 1 << 20;
constexpr size_t kPiecesForEachThread = 8;

// The index, within a slice, of the first element of a band.
uint64_t StartOfBand(const format::GroupGrid& grid, uint64_t band) {
  const uint64_t row = band % grid.groups_down * grid.group_height;
  return (band / grid.groups_down * grid.height + (row == 0 ? 0 : row - grid.row_phase)) *
         grid.width;
}

// The elements of a slice that lie in these bands.
Range ElementsOf(const Task& task, Range bands) {
  const format::GroupGrid grid = task.grid();
  const uint64_t elements = Elements(task.slice);
  if (elements == 0) return {};
  return {StartOfBand(grid, bands.begin), std::min(StartOfBand(grid, bands.end), elements)};
}

}  // namespace

ScaleWindow::ScaleWindow(const Task& task, uint64_t position) {
  std::vector<Task> whole;
  AppendTasks(task.plan, task.reach(), false, whole);
  // An empty slice has no grid, but may have scales: that of the tensor, or those of empty rows.
  const format::GroupGrid grid = task.grid();
  const uint64_t group = task.part == Part::kScales ? position : GroupAt(grid, position).group;
  const uint64_t across = grid.groups_across;
  const uint64_t each = std::max<uint64_t>(kWindowGroups / across, 1);
  const uint64_t first = group / across / each * each;
  const Range bands = {first, std::min(first + each, whole[1].range.size() / across)};
  groups_ = {bands.begin * across, bands.end * across};
  values_ = ElementsOf(task, bands);
  search_ = std::move(whole[0]);
  search_.range = ElementsOf(search_, bands);
  amax_ = std::vector<std::atomic<uint32_t>>(groups_.size());
}

uint64_t ScaleWindow::MemoryNeeded(const Task& task) {
  const Slice groups = TaskOf(task.plan, task.slice, Part::kScales).region.slice;
  const uint64_t most = std::max(kWindowGroups, groups.empty() ? 0 : groups.back().size());
  // Magnitudes and scales, beside the scales of the window before.
  return std::min(Elements(groups), most) * 3 * sizeof(float);
}

absl::Status ScaleWindow::Step(Dispatcher& dispatcher, ThreadTeam& team, Tables& tables) {
  std::vector<Piece> pieces;
  Range left = search_.range;
  const uint64_t limit = dispatcher.PieceLimit(search_, false);
  while (left.size() > 0 && pieces.size() < kPiecesForEachThread * team.size()) {
    Piece piece = Piece::First(search_, left, limit);
    if (!tables.Supply(piece)) {
      if (pieces.empty()) return tables.Step(dispatcher.cpu(), team);
      break;
    }
    left.begin = piece.range.end;
    pieces.push_back(std::move(piece));
  }
  const AmaxTable table = {groups_.begin, absl::MakeSpan(amax_)};
  SAMESEED_RETURN_IF_ERROR(team.ForEach(
      pieces.size(), [&](size_t index) { return dispatcher.FindAmax(pieces[index], table); }));
  search_.range = left;
  if (left.size() > 0) return absl::OkStatus();

  auto scales = std::make_shared<Scales>();
  scales->first_group = groups_.begin;
  scales->values.reserve(amax_.size());
  InDefaultFloatEnvironment([&] {
    for (const std::atomic<uint32_t>& amax : amax_) {
      scales->values.push_back(
          ScaleFor(*Info(search_.encoding().dtype).narrow, format::BitCast<float>(amax.load())));
    }
  });
  scales_ = std::move(scales);
  amax_ = std::vector<std::atomic<uint32_t>>();
  return absl::OkStatus();
}

}  // namespace sameseed
