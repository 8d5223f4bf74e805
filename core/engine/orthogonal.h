// A Haar-distributed orthogonal matrix: the Q of a Householder QR of the tensor's own normal
// values, with R's diagonal made positive.
//
// docs/format.md writes the algorithm one column at a time. Here the columns are stored in panels
// that fit the cache, and panels are reflected in parallel. Every column still meets the same
// reflections in the same order, so the bits are those of the written algorithm. No column
// depends on a later one, so those after the last that is wanted are left out.
#ifndef SAMESEED_CORE_ENGINE_ORTHOGONAL_H_
#define SAMESEED_CORE_ENGINE_ORTHOGONAL_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "core/engine/tables.h"

namespace sameseed {

class OrthogonalMatrix final : public TableMaker {
 public:
  // Only the columns that the entry wants may be read.
  explicit OrthogonalMatrix(const TableSchedule::Entry& entry);

  bool done() const override { return stage_ == Stage::kDone && chores_.empty(); }
  absl::Status Step(CpuBackend& cpu, ThreadTeam& team) override;
  void Read(Range indices, float* out) const override;

 private:
  // The Householder reflection I - tau * v * v^T.
  struct Reflector {
    const float* v;
    float tau;
  };

  // Does the next part of some work, adds its cost to the count, and returns whether that was the
  // last part.
  using Chore = std::function<bool(uint64_t& spent)>;

  enum class Stage : uint8_t { kDraw, kFactor, kForm, kDone };

  uint64_t panel_size() const { return height_ * width_; }
  uint64_t memory_needed() const { return (panels_ + 1) * panel_size() * sizeof(float); }
  float* Panel(uint64_t panel) const { return entries_.get() + panel * panel_size(); }
  float* Vector(uint64_t column) const { return Panel(panels_) + column % width_ * height_; }
  Range ColumnsOf(uint64_t panel) const;

  // Calls visit(entry, column) for the entries behind some elements of the tensor's first rows,
  // each cut to `row_size`.
  template <typename Visit>
  void ForEachEntry(Range indices, uint64_t row_size, Visit visit) const;

  absl::Status Draw(CpuBackend& cpu, ThreadTeam& team);
  void QueueFactor(const CpuKernels& kernels, ThreadTeam& team);
  void QueueForm(const CpuKernels& kernels, ThreadTeam& team);
  void QueueReflector(uint64_t column);
  void QueueReflections(const CpuKernels& kernels, ThreadTeam& team, Range panels,
                        Range reflectors);
  void QueueRows(Range rows, uint64_t cost, std::function<void(Range)> work);
  void Queue(std::function<void()> work) {
    QueueRows({0, 1}, 1, [work = std::move(work)](Range /*one*/) { work(); });
  }

  // Reflecting a panel by n reflectors takes n + 1 passes down its rows. `visits` counts the rows
  // through all of them.
  void Reflect(const CpuKernels& kernels, uint64_t panel, absl::Span<const Reflector> reflectors,
               Range visits, Reflection& reflection);

  std::shared_ptr<const Plan> normals_;  // Null once they are drawn.
  const float gain_;
  const uint64_t row_size_;  // Of the tensor.
  const uint64_t height_;    // Of the tall matrix: the tensor, or else its transpose.
  const bool transposed_;
  const uint64_t columns_;  // Of those, as many as are wanted.
  const uint64_t width_;    // Of a panel.
  const uint64_t panels_;

  // The panels, then room for the reflection vectors of one of them.
  std::unique_ptr<float, void (*)(void*)> entries_;
  std::vector<float> taus_;
  std::vector<float> factors_;  // The gain, with the sign of R's diagonal.
  Stage stage_ = Stage::kDraw;
  uint64_t drawn_ = 0;
  uint64_t panel_ = 0;
  std::vector<Reflector> reflectors_;  // Of that panel.
  // What is left of the work on that panel, in parts that are short however tall the matrix is.
  std::list<Chore> chores_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_ORTHOGONAL_H_
