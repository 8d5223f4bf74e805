#include "core/plan/values.h"

#include <bit>

#include "core/base/arithmetic.h"

namespace sameseed {
namespace {

void SortByTarget(std::vector<Patch>& patches) {
  std::sort(patches.begin(), patches.end(),
            [](const Patch& a, const Patch& b) { return a.map.target < b.map.target; });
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

// Finds the patches near a range without looking at them all: there may be one for each row.
class Values::PatchTree {
 public:
  explicit PatchTree(std::vector<Patch> given)
      : patches(std::move(given)), leaves_(std::bit_ceil(patches.size())), ends_(2 * leaves_) {
    SortByTarget(patches);
    for (size_t i = 0; i < patches.size(); ++i) {
      ends_[leaves_ + i] = patches[i].map.TargetHull().end;
      contiguous &= patches[i].map.contiguous();
      rectangles += RectanglesOf(patches[i].map);
    }
    for (size_t node = leaves_; node-- > 1;) {
      ends_[node] = std::max(ends_[2 * node], ends_[2 * node + 1]);
    }
  }

  void ForEachNear(Range range, absl::FunctionRef<void(const Patch&)> visit) const {
    Search(1, {0, leaves_}, range, visit);
  }

  std::vector<Patch> patches;
  bool contiguous = true;
  uint64_t rectangles = 0;

 private:
  void Search(size_t node, Range under, Range range,
              absl::FunctionRef<void(const Patch&)> visit) const {
    if (ends_[node] <= range.begin || patches[under.begin].map.target >= range.end) return;
    if (under.size() == 1) return visit(patches[under.begin]);
    const uint64_t middle = under.begin + under.size() / 2;
    Search(2 * node, {under.begin, middle}, range, visit);
    Search(2 * node + 1, {middle, under.end}, range, visit);
  }

  const size_t leaves_;
  std::vector<uint64_t> ends_;  // For each node of a binary heap, how far its patches reach.
};

Values::Values(Source source) : shape_(source.shape) { sources_.push_back(std::move(source)); }

Values::Values(Shape shape, Sources sources, std::vector<Patch> patches)
    : shape_(std::move(shape)),
      sources_(std::move(sources)),
      tree_(std::make_shared<PatchTree>(std::move(patches))) {}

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

std::vector<Patch> Values::PatchesIn(const Slice& slice, Range range) const {
  std::vector<Patch> found;
  if (range.size() == 0) return found;
  Composition composed;
  for (IndexMap& block : Clip(IndexMap::OfSlice(shape_, slice), range)) {
    if (tree_ == nullptr) {
      found.push_back({std::move(block), 0});
      continue;
    }
    tree_->ForEachNear(block.SourceHull(), [&](const Patch& patch) {
      Compose(patch.map, block, composed);
      for (IndexMap& map : composed.through) found.push_back({std::move(map), patch.source});
      composed.through.clear();
    });
  }
  SortByTarget(found);
  return found;
}

Values Values::WithZeros(absl::Span<const Range> ranges) const {
  const Slice whole = Whole(shape_);
  Sources sources = sources_;
  sources.push_back({shape_, init::Constant{Number::Integer(0)}});
  std::vector<Patch> patches;
  uint64_t reached = 0;
  const auto keep_until = [&](uint64_t end) {
    for (Patch& patch : PatchesIn(whole, {reached, end})) patches.push_back(std::move(patch));
  };
  for (const Range range : ranges) {
    keep_until(range.begin);
    patches.push_back({IndexMap::Identity(range), static_cast<uint32_t>(sources_.size())});
    reached = range.end;
  }
  keep_until(Elements(shape_));
  return {shape_, std::move(sources), std::move(patches)};
}

Values Values::Pruned() const {
  std::vector<Patch> renumbered = patches();
  std::vector<uint32_t> positions(sources_.size(), UINT32_MAX);
  Sources kept;
  for (Patch& patch : renumbered) {
    uint32_t& position = positions[patch.source];
    if (position == UINT32_MAX) {
      position = kept.size();
      kept.push_back(sources_[patch.source]);
    }
    patch.source = position;
  }
  return {shape_, std::move(kept), std::move(renumbered)};
}

Values Values::WithStream(uint64_t stream) const {
  Values values = *this;
  for (Source& source : values.sources_) {
    source.sequence.stream = stream;
    if (source.input != nullptr)
      source.input = std::make_shared<Values>(source.input->WithStream(stream));
  }
  return values;
}

}  // namespace sameseed
