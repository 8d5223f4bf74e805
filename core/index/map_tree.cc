#include "core/index/map_tree.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <numeric>

namespace sameseed {
namespace {

constexpr size_t kMostModuli = 3;

}  // namespace

struct MapTree::Wanted {
  // Whether any of the sources lies in a range that overlaps their hull. This tells a column from
  // the short rows that lie between its elements.
  bool Meets(Range range) const {
    if (range.begin <= bounds[0].begin) return true;
    uint64_t offset = range.begin - bounds[0].begin;
    uint64_t extent = bounds[0].size();
    for (const IndexMap::Axis& axis : axes) {
      extent -= (axis.size - 1) * axis.source_stride;
      offset -= std::min(offset / axis.source_stride, axis.size - 1) * axis.source_stride;
      if (offset >= extent) return axis.source_stride - offset < range.size();
    }
    return true;
  }

  Bounds bounds;
  absl::InlinedVector<IndexMap::Axis, 4> axes;  // Outermost in the source first.
};

MapTree::MapTree(size_t count, absl::FunctionRef<const IndexMap&(size_t)> map_at) : order_(count) {
  if (count == 0) return;
  std::map<uint64_t, size_t> uses;
  for (size_t i = 0; i < count; ++i) {
    if (count == 1 || map_at(i).contiguous()) continue;
    for (const IndexMap::Axis& axis : map_at(i).axes) {
      if (axis.target_stride > 1) ++uses[axis.target_stride];
    }
  }
  while (!uses.empty() && moduli_.size() < kMostModuli) {
    const auto commonest =
        std::ranges::max_element(uses, {}, [](const auto& use) { return use.second; });
    moduli_.push_back(commonest->first);
    uses.erase(commonest);
  }
  std::vector<Range> of_maps;
  of_maps.reserve(count * width());
  for (size_t i = 0; i < count; ++i) {
    for (const Range range : BoundsOf(map_at(i).target, map_at(i), &IndexMap::Axis::target_stride))
      of_maps.push_back(range);
  }
  std::iota(order_.begin(), order_.end(), 0);
  bounds_.resize(2 * std::bit_ceil(count) * width());
  Build(1, {0, count}, of_maps);
}

MapTree::Bounds MapTree::BoundsOf(uint64_t first, const IndexMap& map,
                                  uint64_t IndexMap::Axis::*stride) const {
  Bounds bounds = {{first, first + 1}};
  for (const IndexMap::Axis& axis : map.axes) bounds[0].end += (axis.size - 1) * axis.*stride;
  for (const uint64_t modulus : moduli_) {
    Range range = {first % modulus, first % modulus + 1};
    for (const IndexMap::Axis& axis : map.axes)
      range.end += (axis.size - 1) * (axis.*stride % modulus);
    bounds.push_back(range.end <= modulus ? range : Range{0, modulus});
  }
  return bounds;
}

void MapTree::Build(size_t node, Range under, absl::Span<const Range> of_maps) {
  // The maps are halved along the bound in which they overlap least.
  size_t best = 0;
  double least_overlap = 0;
  for (size_t which = 0; which < width(); ++which) {
    Range all = {UINT64_MAX, 0};
    double sizes = 0;
    for (uint64_t i = under.begin; i < under.end; ++i) {
      const Range own = of_maps[order_[i] * width() + which];
      all = {std::min(all.begin, own.begin), std::max(all.end, own.end)};
      sizes += static_cast<double>(own.size());
    }
    bounds_[node * width() + which] = all;
    const double overlap = sizes / static_cast<double>(all.size());
    if (which > 0 && overlap >= least_overlap) continue;
    best = which;
    least_overlap = overlap;
  }
  if (under.size() == 1) return;
  const uint64_t middle = under.begin + under.size() / 2;
  const auto before = [&](uint32_t a, uint32_t b) {
    return of_maps[a * width() + best] < of_maps[b * width() + best];
  };
  uint32_t* const order = order_.data();
  if (!std::is_sorted(order + under.begin, order + under.end, before))
    std::nth_element(order + under.begin, order + middle, order + under.end, before);
  Build(2 * node, {under.begin, middle}, of_maps);
  Build(2 * node + 1, {middle, under.end}, of_maps);
}

void MapTree::ForEachNear(const IndexMap& second, absl::FunctionRef<bool(uint32_t)> visit) const {
  if (order_.empty()) return;
  Wanted wanted = {BoundsOf(second.source, second, &IndexMap::Axis::source_stride), {}};
  for (const IndexMap::Axis& axis : second.axes) {
    if (axis.size > 1 && axis.source_stride != 0) wanted.axes.push_back(axis);
  }
  std::ranges::sort(wanted.axes, std::greater(), &IndexMap::Axis::source_stride);
  if (second.size() == wanted.bounds[0].size() && wanted.axes.size() == second.axes.size())
    wanted.axes.clear();  // The sources are consecutive.
  Search(1, {0, order_.size()}, wanted, visit);
}

bool MapTree::Search(size_t node, Range under, const Wanted& wanted,
                     absl::FunctionRef<bool(uint32_t)> visit) const {
  const Range* const own = &bounds_[node * width()];
  for (size_t which = 0; which < width(); ++which) {
    const Range other = wanted.bounds[which];
    if (own[which].end <= other.begin || other.end <= own[which].begin) return true;
  }
  if (!wanted.Meets(own[0])) return true;
  if (under.size() == 1) return visit(order_[under.begin]);
  const uint64_t middle = under.begin + under.size() / 2;
  return Search(2 * node, {under.begin, middle}, wanted, visit) &&
         Search(2 * node + 1, {middle, under.end}, wanted, visit);
}

}  // namespace sameseed
