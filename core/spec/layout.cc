#include "core/spec/layout.h"

namespace sameseed {

Layout::Layout(const Shape& shape, const Slice& slice) {
  if (Elements(slice) == 0) return;
  uint64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    const uint64_t count = slice[axis].size();
    first_ += slice[axis].begin * stride;
    if (count == 1) continue;
    if (axes_.empty() && stride == run_length_) {
      run_length_ *= count;
    } else if (!axes_.empty() && stride == axes_.back().count * axes_.back().stride) {
      axes_.back().count *= count;
    } else {
      axes_.push_back({count, stride});
    }
  }
}

uint64_t Layout::GlobalOf(uint64_t local) const {
  if (contiguous()) return first_ + local;
  uint64_t global = first_ + local % run_length_;
  uint64_t run = local / run_length_;
  for (const Axis& axis : axes_) {
    global += run % axis.count * axis.stride;
    run /= axis.count;
  }
  return global;
}

RunWalker::RunWalker(const Layout& layout, uint64_t local)
    : layout_(&layout),
      within_(local % layout.run_length()),
      run_start_(layout.GlobalOf(local - within_)) {
  uint64_t run = local / layout.run_length();
  for (const Layout::Axis& axis : layout.axes()) {
    counters_.push_back(run % axis.count);
    run /= axis.count;
  }
}

}  // namespace sameseed
