// Where a slice's elements lie in the whole tensor.
#ifndef SAMESEED_CORE_SPEC_LAYOUT_H_
#define SAMESEED_CORE_SPEC_LAYOUT_H_

#include <algorithm>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "core/spec/shape.h"

namespace sameseed {

// A slice as equal runs of consecutive elements. "Local" indices count within the slice and
// "global" ones within the whole tensor, both in row-major order.
class Layout {
 public:
  struct Axis {
    uint64_t count;
    uint64_t stride;
  };

  Layout(const Shape& shape, const Slice& slice);

  uint64_t run_length() const { return run_length_; }
  bool contiguous() const { return axes_.empty(); }

  // The axes along which runs repeat, innermost first.
  const absl::InlinedVector<Axis, 2>& axes() const { return axes_; }

  uint64_t GlobalOf(uint64_t local) const;

 private:
  uint64_t first_ = 0;
  uint64_t run_length_ = 1;
  absl::InlinedVector<Axis, 2> axes_;
};

// Steps through a layout's runs without dividing. The layout must outlive it.
class RunWalker {
 public:
  RunWalker(const Layout& layout, uint64_t local);

  // The global indices of the next elements: the rest of this run, or `most` of them.
  Range Next(uint64_t most) {
    const uint64_t count = std::min(most, layout_->run_length() - within_);
    const Range run = {run_start_ + within_, run_start_ + within_ + count};
    within_ += count;
    if (within_ == layout_->run_length()) NextRun();
    return run;
  }

 private:
  void NextRun() {
    within_ = 0;
    for (size_t i = 0; i < counters_.size(); ++i) {
      const Layout::Axis& axis = layout_->axes()[i];
      run_start_ += axis.stride;
      if (++counters_[i] < axis.count) return;
      run_start_ -= axis.count * axis.stride;
      counters_[i] = 0;
    }
  }

  const Layout* layout_;
  uint64_t within_;
  uint64_t run_start_;
  Shape counters_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_LAYOUT_H_
