#include "core/index/index_map.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/functional/function_ref.h"
#include "core/base/arithmetic.h"

namespace sameseed {
namespace {

// One index, or one stride, in each space that a composition deals with. `middle` is the space that
// the two maps share. `left` is what remains of it once the second map's outer axes have each taken
// their share, as hours and minutes take theirs of a number of seconds.
struct Place {
  Place Plus(const Place& step, uint64_t times) const {
    return {source + step.source * times, middle + step.middle * times,
            target + step.target * times, left + step.left * times};
  }

  uint64_t source = 0;
  uint64_t middle = 0;
  uint64_t target = 0;
  uint64_t left = 0;
};

// Some of the first map's elements, part of the way through a composition.
struct Block {
  struct Axis {
    uint64_t size;
    Place step;
  };

  uint64_t Extent() const {
    uint64_t extent = 1;
    for (const Axis& axis : axes) extent += (axis.size - 1) * axis.step.left;
    return extent;
  }

  // The outermost axis that still moves `left`. There is one if Extent is over 1.
  size_t OpenAxis() const {
    const auto open = [](const Axis& axis) { return axis.size > 1 && axis.step.left != 0; };
    return std::find_if(axes.begin(), axes.end(), open) - axes.begin();
  }

  Block Narrowed(size_t axis, Range range) const {
    Block block = {start.Plus(axes[axis].step, range.begin), axes};
    block.axes[axis].size = range.size();
    return block;
  }

  IndexMap MapTo(uint64_t Place::*side) const {
    IndexMap map = {start.source, start.*side, {}};
    for (const Axis& axis : axes)
      map.axes.push_back({axis.size, axis.step.source, axis.step.*side});
    return map;
  }

  Place start;
  absl::InlinedVector<Axis, 4> axes;
};

using Visit = absl::FunctionRef<void(Block)>;

Block BlockOf(const IndexMap& map) {
  Block block = {{map.source, map.target, 0, map.target}, {}};
  for (const IndexMap::Axis& axis : map.axes) {
    block.axes.push_back(
        {axis.size, {axis.source_stride, axis.target_stride, 0, axis.target_stride}});
  }
  return block;
}

// Divides a block into those whose `left` lies within a range and those whose `left` does not.
void Divide(const Block& block, Range range, Visit inside, Visit outside) {
  const Range hull = {block.start.left, block.start.left + block.Extent()};
  if (range.begin <= hull.begin && hull.end <= range.end) return inside(block);
  if (hull.end <= range.begin || range.end <= hull.begin) return outside(block);
  const size_t axis = block.OpenAxis();
  const uint64_t size = block.axes[axis].size;
  const uint64_t stride = block.axes[axis].step.left;
  const uint64_t first_end = hull.end - (size - 1) * stride;
  // How many steps along the axis end, or begin, before a bound. They differ by 1 at most.
  const auto ended = [&](uint64_t bound) {
    return bound < first_end ? 0 : std::min(size, (bound - first_end) / stride + 1);
  };
  const auto begun = [&](uint64_t bound) {
    return bound <= hull.begin ? 0 : std::min(size, CeilDivide(bound - hull.begin, stride));
  };
  std::array<uint64_t, 6> cuts = {
      0, ended(range.begin), begun(range.begin), ended(range.end), begun(range.end), size};
  std::sort(cuts.begin(), cuts.end());
  for (size_t i = 1; i < cuts.size(); ++i) {
    if (cuts[i - 1] == cuts[i]) continue;
    Divide(block.Narrowed(axis, {cuts[i - 1], cuts[i]}), range, inside, outside);
  }
}

class Composer {
 public:
  Composer(const IndexMap& second, Composition& out) : second_(second), out_(out) {
    for (const IndexMap::Axis& axis : second.axes) {
      if (axis.size > 1) (axis.source_stride == 0 ? repeats_ : levels_).push_back(axis);
    }
    std::sort(levels_.begin(), levels_.end(),
              [](const auto& a, const auto& b) { return a.source_stride > b.source_stride; });
  }

  bool full() const { return out_.through.size() + out_.rest.size() > out_.limit; }

  void Start(const Block& block) {
    const auto inside = [this](Block part) {
      part.start.left -= second_.source;
      part.start.target = second_.target;
      Descend(std::move(part), 0);
    };
    Divide(block, second_.SourceHull(), inside, [this](const Block& part) { Drop(part); });
  }

 private:
  void Drop(const Block& block) {
    if (out_.keep_rest) out_.rest.emplace_back(block.MapTo(&Place::middle)).Simplify();
  }

  // Cuts a block into blocks that each stay within one step of the second map's axis `level`, but
  // for axes that move by whole steps, and passes those on to the next level.
  void Descend(Block whole, size_t level) {
    if (level == levels_.size()) {
      IndexMap& map = out_.through.emplace_back(whole.MapTo(&Place::target));
      map.axes.insert(map.axes.end(), repeats_.begin(), repeats_.end());
      return map.Simplify();
    }
    const uint64_t row = levels_[level].source_stride;
    uint64_t inner_extent = 1;
    for (size_t i = level + 1; i < levels_.size(); ++i) {
      inner_extent += (levels_[i].size - 1) * levels_[i].source_stride;
    }
    absl::InlinedVector<Block, 2> pending = {std::move(whole)};
    const auto later = [&](Block block) { pending.push_back(std::move(block)); };
    while (!pending.empty() && !full()) {
      Block block = std::move(pending.back());
      pending.pop_back();
      TakeWholeRows(levels_[level], block);
      if (block.start.left + block.Extent() <= row) {
        Divide(
            block, {0, inner_extent}, [&](Block part) { Descend(std::move(part), level + 1); },
            [this](const Block& part) { Drop(part); });
        continue;
      }
      // After `period` steps, the open axis is back at the same place in a row.
      const size_t axis = block.OpenAxis();
      const auto [size, step] = block.axes[axis];
      const uint64_t period = row / std::gcd(row, step.left);
      const bool starts_in_mid_row = row % step.left == 0 && block.start.left >= step.left;
      if (size / period < 2 || starts_in_mid_row) {
        Divide(block, {0, row}, later, later);
        continue;
      }
      if (size % period != 0) later(block.Narrowed(axis, {size - size % period, size}));
      block.axes[axis].size = period;
      block.axes.insert(block.axes.begin() + axis, {size / period, Place().Plus(step, period)});
      later(std::move(block));
    }
  }

  // Moves every multiple of the level's stride from `left` to the target.
  static void TakeWholeRows(const IndexMap::Axis& level, Block& block) {
    const auto take = [&](Place& place) {
      place.target += place.left / level.source_stride * level.target_stride;
      place.left %= level.source_stride;
    };
    take(block.start);
    for (Block::Axis& axis : block.axes) {
      if (axis.step.left % level.source_stride == 0) take(axis.step);
    }
  }

  const IndexMap& second_;
  Composition& out_;
  absl::InlinedVector<IndexMap::Axis, 4> levels_;
  absl::InlinedVector<IndexMap::Axis, 4> repeats_;
};

}  // namespace

IndexMap IndexMap::Identity(Range range) {
  IndexMap map = {range.begin, range.begin, {}};
  if (range.size() > 1) map.axes.push_back({range.size(), 1, 1});
  return map;
}

IndexMap IndexMap::OfSlice(const Shape& shape, const Slice& slice) {
  IndexMap map;
  uint64_t source_stride = 1;
  uint64_t target_stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    map.source += slice[axis].begin * source_stride;
    map.axes.push_back({slice[axis].size(), source_stride, target_stride});
    source_stride *= shape[axis];
    target_stride *= slice[axis].size();
  }
  map.Simplify();
  return map;
}

uint64_t IndexMap::size() const {
  uint64_t size = 1;
  for (const Axis& axis : axes) size *= axis.size;
  return size;
}

Range IndexMap::SourceHull() const {
  Range hull = {source, source + 1};
  for (const Axis& axis : axes) hull.end += (axis.size - 1) * axis.source_stride;
  return hull;
}

Range IndexMap::TargetHull() const {
  Range hull = {target, target + 1};
  for (const Axis& axis : axes) hull.end += (axis.size - 1) * axis.target_stride;
  return hull;
}

void IndexMap::Simplify() {
  std::sort(axes.begin(), axes.end(),
            [](const Axis& a, const Axis& b) { return a.target_stride > b.target_stride; });
  size_t kept = 0;
  for (const Axis axis : axes) {
    if (axis.size == 1) continue;
    if (kept > 0 && axes[kept - 1].source_stride == axis.size * axis.source_stride &&
        axes[kept - 1].target_stride == axis.size * axis.target_stride) {
      axes[kept - 1] = {axes[kept - 1].size * axis.size, axis.source_stride, axis.target_stride};
    } else {
      axes[kept++] = axis;
    }
  }
  axes.erase(axes.begin() + kept, axes.end());
}

bool IndexMap::IsNested() const {
  uint64_t extent = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->size > 1 && axis->target_stride < extent) return false;
    extent += (axis->size - 1) * axis->target_stride;
  }
  return true;
}

IndexMap IndexMap::Inverse() const {
  IndexMap inverse = {target, source, axes};
  for (Axis& axis : inverse.axes) std::swap(axis.source_stride, axis.target_stride);
  inverse.Simplify();
  return inverse;
}

bool Compose(const IndexMap& first, const IndexMap& second, Composition& out) {
  Composer composer(second, out);
  composer.Start(BlockOf(first));
  return !composer.full();
}

std::vector<IndexMap> Clip(const IndexMap& map, Range targets) {
  std::vector<IndexMap> pieces;
  const auto keep = [&](const Block& block) {
    pieces.emplace_back(block.MapTo(&Place::middle)).Simplify();
  };
  Divide(BlockOf(map), targets, keep, [](const Block& /*outside*/) {});
  return pieces;
}

}  // namespace sameseed
