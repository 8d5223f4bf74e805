// Walking through a slice, or a map's sources, a run of consecutive indices at a time.
#ifndef SAMESEED_CORE_INDEX_RUNS_H_
#define SAMESEED_CORE_INDEX_RUNS_H_

#include <algorithm>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "core/index/index_map.h"
#include "core/index/shape.h"

namespace sameseed {

// A slice as equal runs of consecutive elements. "Local" indices count within the slice and
// "global" ones within the whole tensor, both in row-major order.
class Runs {
 public:
  struct Axis {
    uint64_t count;
    uint64_t stride;
  };

  Runs(const Shape& shape, const Slice& slice);

  // The sources of a map, as global indices. Local ones count along its axes, in the order that
  // they have, whatever its targets are.
  explicit Runs(const IndexMap& map);

  uint64_t run_length() const { return run_length_; }
  bool contiguous() const { return axes_.empty(); }

  // The axes along which runs repeat, innermost first.
  const absl::InlinedVector<Axis, 2>& axes() const { return axes_; }

  uint64_t GlobalOf(uint64_t local) const;

 private:
  // Adds an axis outside those that it has.
  void Repeat(uint64_t count, uint64_t stride);

  uint64_t first_ = 0;
  uint64_t run_length_ = 1;
  absl::InlinedVector<Axis, 2> axes_;
};

// Steps through runs without dividing. They must outlive it.
class RunWalker {
 public:
  RunWalker(const Runs& runs, uint64_t local);

  // The global indices of the next elements: the rest of this run, or `most` of them.
  Range Next(uint64_t most) {
    const uint64_t count = std::min(most, runs_->run_length() - within_);
    const Range run = {run_start_ + within_, run_start_ + within_ + count};
    within_ += count;
    if (within_ == runs_->run_length()) NextRun();
    return run;
  }

  // Runs of equal length at a regular stride.
  struct Repeats {
    uint64_t first;
    uint64_t length;
    uint64_t count = 1;
    uint64_t stride = 0;
  };

  // As Next, but it takes as many whole runs together as it can.
  Repeats NextRepeats(uint64_t most) {
    const uint64_t length = runs_->run_length();
    if (within_ != 0 || most < length || counters_.empty()) {
      const Range run = Next(most);
      return {run.begin, run.size()};
    }
    const Runs::Axis& axis = runs_->axes()[0];
    const Repeats repeats = {run_start_, length, std::min(most / length, axis.count - counters_[0]),
                             axis.stride};
    counters_[0] += repeats.count - 1;
    run_start_ += (repeats.count - 1) * axis.stride;
    NextRun();
    return repeats;
  }

 private:
  void NextRun() {
    within_ = 0;
    for (size_t i = 0; i < counters_.size(); ++i) {
      const Runs::Axis& axis = runs_->axes()[i];
      run_start_ += axis.stride;
      if (++counters_[i] < axis.count) return;
      run_start_ -= axis.count * axis.stride;
      counters_[i] = 0;
    }
  }

  const Runs* runs_;
  uint64_t within_;
  uint64_t run_start_;
  Shape counters_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_INDEX_RUNS_H_
