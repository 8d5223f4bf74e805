#include "core/plan/values.h"

#include "absl/container/flat_hash_map.h"
#include "core/index/map_tree.h"

namespace sameseed {
namespace {

std::vector<Patch> SortedByTarget(std::vector<Patch> patches) {
  const auto target = [](const Patch& patch) { return patch.map.target; };
  if (!std::ranges::is_sorted(patches, {}, target)) std::ranges::sort(patches, {}, target);
  return patches;
}

uint64_t RectanglesOf(const IndexMap& map) {
  uint64_t area = 1;
  for (size_t inner = 0; inner < std::min<size_t>(map.axes.size(), 2); ++inner) {
    const IndexMap::Axis& axis = map.axes[map.axes.size() - 1 - inner];
    if (axis.target_stride != area) break;
    area *= axis.size;
  }
  return map.size() / area;
}

}  // namespace

struct Values::PatchTree {
  explicit PatchTree(std::vector<Patch> given)
      : patches(SortedByTarget(std::move(given))),
        tree(patches.size(), [&](size_t i) -> const IndexMap& { return patches[i].map; }) {
    for (const Patch& patch : patches) {
      contiguous &= patch.map.contiguous();
      rectangles += RectanglesOf(patch.map);
    }
  }

  const std::vector<Patch> patches;
  const MapTree tree;
  bool contiguous = true;
  uint64_t rectangles = 0;
};

Values::Values(Source source) : shape_(source.shape) {
  sources_.push_back(std::move(source));
  Summarize();
}

Values::Values(Shape shape, Sources sources, std::vector<Patch> patches)
    : shape_(std::move(shape)),
      sources_(std::move(sources)),
      tree_(std::make_shared<PatchTree>(std::move(patches))) {
  Summarize();
}

void Values::Summarize() {
  for (const Source& source : sources_) {
    greatest_cost_ = std::max<uint32_t>(greatest_cost_, source.Cost());
    has_words_ |= source.gives_words();
    has_tables_ |= source.needs_table();
    normalizes_ |= source.Is<Source::NormalizedRows>();
    all_constant_ &= source.Is<init::Constant>();
  }
}

std::vector<Patch> Values::patches() const {
  return tree_ != nullptr ? tree_->patches : PatchesIn(Whole(shape_), {0, Elements(shape_)});
}

size_t Values::patch_count() const { return tree_ != nullptr ? tree_->patches.size() : 1; }

size_t Values::source_count() const {
  size_t count = sources_.size();
  for (const Source& source : sources_)
    count += source.input != nullptr ? source.input->source_count() : 0;
  return count;
}

bool Values::contiguous() const { return tree_ == nullptr || tree_->contiguous; }

uint64_t Values::rectangles() const { return tree_ != nullptr ? tree_->rectangles : 1; }

std::vector<uint32_t> Values::Near(const IndexMap& second, size_t most) const {
  if (tree_ == nullptr) return {0};
  std::vector<uint32_t> positions;
  tree_->tree.ForEachNear(second, [&](uint32_t position) {
    positions.push_back(position);
    return positions.size() < most;
  });
  return positions;
}

Patch Values::patch(uint32_t position) const {
  return tree_ != nullptr ? tree_->patches[position]
                          : Patch{IndexMap::Identity({0, Elements(shape_)})};
}

std::vector<IndexMap> Values::MapsOf(const Slice& slice, Range range) const {
  if (range.size() == 0) return {};
  return Clip(IndexMap::OfSlice(shape_, slice), range);
}

std::vector<Patch> Values::PatchesIn(const Slice& slice, Range range) const {
  std::vector<Patch> found;
  Composition composed;
  for (IndexMap& block : MapsOf(slice, range)) {
    if (tree_ == nullptr) {
      found.push_back({std::move(block), 0});
      continue;
    }
    tree_->tree.ForEachNear(block, [&](uint32_t position) {
      const Patch& patch = tree_->patches[position];
      Compose(patch.map, block, composed);
      for (IndexMap& map : composed.through) found.push_back({std::move(map), patch.source});
      composed.through.clear();
      return true;
    });
  }
  return SortedByTarget(std::move(found));
}

Values Values::WithStream(uint64_t stream) const {
  Values values = *this;
  // Sources that share an input go on sharing it, and so its table.
  absl::flat_hash_map<const Values*, std::shared_ptr<const Values>> inputs;
  for (Source& source : values.sources_) {
    source.sequence.stream = stream;
    if (source.input == nullptr) continue;
    std::shared_ptr<const Values>& input = inputs[source.input.get()];
    if (input == nullptr) input = std::make_shared<Values>(source.input->WithStream(stream));
    source.input = input;
  }
  return values;
}

}  // namespace sameseed
