// Strided maps between flat indices, and their composition. Slicing, transposing, joining and
// overlaying tensors all come down to Compose.
#ifndef SAMESEED_CORE_INDEX_INDEX_MAP_H_
#define SAMESEED_CORE_INDEX_INDEX_MAP_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/index/shape.h"

namespace sameseed {

// Pairs each of a non-empty set of `target` indices with a `source` index. Both start at the given
// numbers and move by their own stride along each axis.
//
// Axes are *nested* on the target's side: outermost first, each with a stride that steps over all
// that the inner axes span. So no target index comes twice, though a source index may.
struct IndexMap {
  struct Axis {
    bool operator==(const Axis&) const = default;

    uint64_t size;
    uint64_t source_stride;
    uint64_t target_stride;
  };

  // Pairs each index of a non-empty range with itself.
  static IndexMap Identity(Range range);

  // From the indices of a tensor of `shape` to those within a non-empty slice of it.
  static IndexMap OfSlice(const Shape& shape, const Slice& slice);

  bool operator==(const IndexMap&) const = default;

  uint64_t size() const;

  // The least ranges that hold all its indices.
  Range SourceHull() const;
  Range TargetHull() const;

  // Whether its targets are consecutive.
  bool contiguous() const { return TargetHull().size() == size(); }

  // Puts the axes in order, drops those of size 1, and merges those that move as one.
  void Simplify();

  // Whether the axes, which must be in order, are nested.
  bool IsNested() const;

  // Swaps sources and targets. The result is valid if it IsNested.
  IndexMap Inverse() const;

  uint64_t source = 0;
  uint64_t target = 0;
  absl::InlinedVector<Axis, 2> axes;
};

// What becomes of a map whose targets are the sources of a second one.
struct Composition {
  // From the first map's sources to the second's targets.
  std::vector<IndexMap> through;
  // The rest of the first map, whose targets the second does not take. Filled only if `keep_rest`.
  std::vector<IndexMap> rest;

  bool keep_rest = false;
  size_t limit = SIZE_MAX;  // Of the maps in both lists.
};

// Appends to `out`, in no particular order, and returns false as soon as that is over its limit.
// Apart from axes that repeat a source, `second` must be nested on its source side too.
bool Compose(const IndexMap& first, const IndexMap& second, Composition& out);

// The pieces of a map whose targets lie in a non-empty range: at most two for each axis.
std::vector<IndexMap> Clip(const IndexMap& map, Range targets);

}  // namespace sameseed

#endif  // SAMESEED_CORE_INDEX_INDEX_MAP_H_
