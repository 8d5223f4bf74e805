// Finds which of many maps may meet another, without looking at them all. A tensor may have a map
// for each of its rows, or for each of its columns.
#ifndef SAMESEED_CORE_INDEX_MAP_TREE_H_
#define SAMESEED_CORE_INDEX_MAP_TREE_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/index/index_map.h"

namespace sameseed {

// A tree of bounds on the maps' targets. Rows are told apart by the range of their indices. Columns
// all span the whole tensor, so they are told apart by the remainders of their indices, on division
// by the maps' commonest strides. Immutable, and so thread-safe.
class MapTree {
 public:
  MapTree(size_t count, absl::FunctionRef<const IndexMap&(size_t)> map_at);

  // Visits the position of each map whose targets may be among the sources of `second`, neighbours
  // together, until a visit returns false. `second` is as Compose takes it.
  void ForEachNear(const IndexMap& second, absl::FunctionRef<bool(uint32_t)> visit) const;

 private:
  // The range of some indices, and then that of their remainders for each modulus.
  using Bounds = absl::InlinedVector<Range, 4>;

  struct Wanted;

  Bounds BoundsOf(uint64_t first, const IndexMap& map, uint64_t IndexMap::Axis::*stride) const;
  void Build(size_t node, Range under, absl::Span<const Range> of_maps);
  bool Search(size_t node, Range under, const Wanted& wanted,
              absl::FunctionRef<bool(uint32_t)> visit) const;
  size_t width() const { return 1 + moduli_.size(); }

  absl::InlinedVector<uint64_t, 3> moduli_;
  std::vector<uint32_t> order_;  // The maps' positions, as the leaves have them.
  std::vector<Range> bounds_;    // Those of each node of a binary heap, side by side.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_INDEX_MAP_TREE_H_
