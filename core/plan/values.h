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

  // These take no time, however many sources there are.
  bool plain() const { return tree_ == nullptr; }
  bool has_words() const { return has_words_; }
  bool has_tables() const { return has_tables_; }
  bool normalizes() const { return normalizes_; }
  bool all_constant() const { return all_constant_; }
  uint64_t greatest_cost() const { return greatest_cost_; }  // Of any source.

  // Whether each patch's elements are consecutive.
  bool contiguous() const;

  // How many rectangles it takes to cover the patches. The elements of a rectangle are consecutive,
  // and move through their source along two axes at most.
  uint64_t rectangles() const;

  // The positions of up to `most` patches that may hold some of a map's sources, and such a patch.
  std::vector<uint32_t> Near(const IndexMap& second, size_t most = SIZE_MAX) const;
  Patch patch(uint32_t position) const;

  // The maps from the tensor's indices to those within a slice, for a range of the latter.
  std::vector<IndexMap> MapsOf(const Slice& slice, Range range) const;

  // The patches of some elements of a slice, in the order of their first elements. Both `range` and
  // the patches' targets count within the slice. It costs no more than those elements do.
  std::vector<Patch> PatchesIn(const Slice& slice, Range range) const;

  // A copy in which every source draws from another stream.
  Values WithStream(uint64_t stream) const;

 private:
  struct PatchTree;

  void Summarize();

  Shape shape_;
  Sources sources_;
  std::shared_ptr<const PatchTree> tree_;  // Null for a plain tensor.
  uint32_t greatest_cost_ = 0;
  bool has_words_ = false;
  bool has_tables_ = false;
  bool normalizes_ = false;
  bool all_constant_ = true;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_VALUES_H_
