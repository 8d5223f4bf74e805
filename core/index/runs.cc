#include "core/index/runs.h"

namespace sameseed {

Runs::Runs(const Shape& shape, const Slice& slice) {
  if (Elements(slice) == 0) return;
  uint64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    first_ += slice[axis].begin * stride;
    Repeat(slice[axis].size(), stride);
  }
}

Runs::Runs(const IndexMap& map) : first_(map.source) {
  for (auto axis = map.axes.rbegin(); axis != map.axes.rend(); ++axis) {
    Repeat(axis->size, axis->source_stride);
  }
}

void Runs::Repeat(uint64_t count, uint64_t stride) {
  if (count == 1) return;
  if (axes_.empty() && stride == run_length_) {
    run_length_ *= count;
  } else if (!axes_.empty() && stride == axes_.back().count * axes_.back().stride) {
    axes_.back().count *= count;
  } else {
    axes_.push_back({count, stride});
  }
}

uint64_t Runs::GlobalOf(uint64_t local) const {
  if (contiguous()) return first_ + local;
  uint64_t global = first_ + local % run_length_;
  uint64_t run = local / run_length_;
  for (const Axis& axis : axes_) {
    global += run % axis.count * axis.stride;
    run /= axis.count;
  }
  return global;
}

RunWalker::RunWalker(const Runs& runs, uint64_t local)
    : runs_(&runs), within_(local % runs.run_length()), run_start_(runs.GlobalOf(local - within_)) {
  uint64_t run = local / runs.run_length();
  for (const Runs::Axis& axis : runs.axes()) {
    counters_.push_back(run % axis.count);
    run /= axis.count;
  }
}

}  // namespace sameseed
