// Values say which element of which source each element of a tensor is. A plain tensor is its one
// source. Whatever else a spec can ask for only adds patches, so back ends have no case for it.
#ifndef SAMESEED_CORE_PLAN_VALUES_H_
#define SAMESEED_CORE_PLAN_VALUES_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/index/index_map.h"
#include "core/plan/source.h"

namespace sameseed {

// Some of a tensor's elements, and where in a source they come from.
struct Patch {
  IndexMap map;
  uint32_t source = 0;  // Its position in Values::sources.
};

// Immutable, and so thread-safe. Copies share their patches.
class Values {
 public:
  using Sources = absl::InlinedVector<Source, 1>;

  // Each element is the source's element of the same index.
  explicit Values(Source source);

  // The patches must cover each element exactly once.
  Values(Shape shape, Sources sources, std::vector<Patch> patches);

  const Shape& shape() const { return shape_; }
  const Sources& sources() const { return sources_; }

  // In the order of their first elements.
  std::vector<Patch> patches() const;
  size_t patch_count() const;

  // Counts the sources, and the sources of their inputs too.
  size_t source_count() const;

  // Whether any source has a property, such as &Source::computes.
  template <typename Property>
  bool Any(Property property) const {
    return std::ranges::any_of(sources_, property);
  }

  // Whether each patch's elements are consecutive.
  bool contiguous() const;

  // How many rectangles it takes to cover the patches. The elements of a rectangle are consecutive,
  // and move through their source along two axes at most.
  uint64_t rectangles() const;

  // The patches of some elements of a slice, in the order of their first elements. Both `range` and
  // the patches' targets count within the slice. It costs no more than those elements do.
  std::vector<Patch> PatchesIn(const Slice& slice, Range range) const;

  // A copy with these ranges of flat indices set to zero. The ranges must be non-empty, rising and
  // disjoint.
  Values WithZeros(absl::Span<const Range> ranges) const;

  // A copy without the sources that no patch reads.
  Values Pruned() const;

  // A copy in which every source draws from another stream.
  Values WithStream(uint64_t stream) const;

 private:
  class PatchTree;

  Shape shape_;
  Sources sources_;
  std::shared_ptr<const PatchTree> tree_;  // Null for a plain tensor.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_VALUES_H_
