// Statistics of stored values, bit-identical however the bytes arrive.
#ifndef SAMESEED_CORE_ENGINE_STATISTICS_H_
#define SAMESEED_CORE_ENGINE_STATISTICS_H_

#include <memory>
#include <optional>
#include <vector>

#include "core/base/mutex.h"
#include "core/engine/exact_moments.h"
#include "core/engine/generator.h"

namespace sameseed {

absl::Status CheckBins(uint64_t bins);

// Must be given every byte twice: once for the extremes and moments, and after StartHistograms for
// the bins between those extremes. The tasks must outlive it.
class StatisticsSink final : public Sink {
 public:
  StatisticsSink(absl::Span<const Task> tasks, uint32_t bins, const CpuKernels& kernels);

  absl::Status Write(size_t task, uint64_t offset, absl::Span<const uint8_t> bytes) override;

  void StartHistograms() { second_pass_ = true; }
  std::vector<Statistics> Take();

 private:
  template <typename T>
  void AddToMoments(size_t task, absl::Span<const T> values);
  template <typename T>
  void AddToHistogram(size_t task, absl::Span<const T> values);

  const absl::Span<const Task> tasks_;
  const CpuKernels& kernels_;
  bool second_pass_ = false;
  absl::Mutex mutex_;
  std::vector<Statistics> results_ ABSL_GUARDED_BY(mutex_);
  // Null, except for tasks that are under way.
  std::vector<std::unique_ptr<ExactMoments>> moments_ ABSL_GUARDED_BY(mutex_);
};

// The std that a plan's initializer aims at, where nothing but rounding comes between that and the
// stored values.
std::optional<double> ExpectedStd(const Task& task);

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_STATISTICS_H_
