#include "core/engine/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/base/float_environment.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

constexpr size_t kMostAtOnce = 1 << 18;

// Every floating-point dtype holds only values that are also f32 values.
void DecodeFloats(const DtypeInfo& info, const uint8_t* bytes, absl::Span<float> values) {
  if (info.dtype == Dtype::kF32) {
    std::memcpy(values.data(), bytes, values.size() * sizeof(float));
  } else if (info.narrow == nullptr || info.bits == 4) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(DecodeElement(info.dtype, bytes, i));
    }
  } else if (const format::NarrowFloat type = *info.narrow; info.bits == 16) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = Widen(type, bytes[2 * i] | bytes[2 * i + 1] << 8);
    }
  } else {
    for (size_t i = 0; i < values.size(); ++i) values[i] = Widen(type, bytes[i]);
  }
}

// By Simpson's rule, since the closed form cancels badly for narrow or distant windows.
double TruncatedStd(const init::TruncatedNormal& t) {
  constexpr int kIntervals = 512;
  const double low = std::max((t.low.value_or(0) - t.mean) / t.std, -14.0);
  const double width = std::min((t.high.value_or(0) - t.mean) / t.std, 14.0) - low;
  double mass = 0;
  double first = 0;
  double second = 0;
  for (int i = 0; i <= kIntervals; ++i) {
    const double step = width * i / kIntervals;
    const int simpson = i % kIntervals == 0 ? 1 : 2 + 2 * (i % 2);
    const double weight = simpson * format::Exp(-0.5 * (low + step) * (low + step));
    mass += weight;
    first += weight * step;
    second += weight * step * step;
  }
  return t.std * std::sqrt(second / mass - (first / mass) * (first / mass));
}

}  // namespace

absl::Status CheckBins(uint64_t bins) {
  if (bins >= 1 && bins <= kMaxBins) return absl::OkStatus();
  return BadInput("bins: ", bins, " is outside the limits of 1 to ", kMaxBins);
}

StatisticsSink::StatisticsSink(absl::Span<const Task> tasks, uint32_t bins,
                               const CpuKernels& kernels)
    : tasks_(tasks), kernels_(kernels), results_(tasks.size()), moments_(tasks.size()) {
  for (Statistics& result : results_) result.histogram.resize(bins);
}

std::vector<Statistics> StatisticsSink::Take() {
  const MutexLock lock(mutex_);
  return std::move(results_);
}

absl::Status StatisticsSink::Write(size_t task, uint64_t /*offset*/,
                                   absl::Span<const uint8_t> bytes) {
  return InDefaultFloatEnvironment([&]() -> absl::Status {
    const DtypeInfo& info = Info(tasks_[task].value_dtype());
    const auto add = [&]<typename T>(absl::Span<const T> values) {
      second_pass_ ? AddToHistogram(task, values) : AddToMoments(task, values);
    };
    std::vector<float> floats;
    std::vector<int64_t> integers;
    for (size_t at = 0; at < bytes.size(); at += BytesOf(info.dtype, kMostAtOnce)) {
      const size_t count = std::min<size_t>(kMostAtOnce, ElementsIn(info.dtype, bytes.size() - at));
      if (info.is_integer()) {
        integers.resize(count);
        for (size_t i = 0; i < count; ++i) {
          integers[i] = DecodeInteger(info.dtype, &bytes[at], i);
        }
        add(absl::MakeConstSpan(integers));
      } else if (info.dtype == Dtype::kF32 &&
                 reinterpret_cast<uintptr_t>(&bytes[at]) % alignof(float) == 0) {
        add(absl::MakeConstSpan(reinterpret_cast<const float*>(&bytes[at]), count));
      } else {
        floats.resize(count);
        DecodeFloats(info, &bytes[at], absl::MakeSpan(floats));
        add(absl::MakeConstSpan(floats));
      }
    }
    return absl::OkStatus();
  });
}

template <typename T>
void StatisticsSink::AddToHistogram(size_t task, absl::Span<const T> values) {
  MutexLock lock(mutex_);
  Statistics& result = results_[task];
  const auto bins = static_cast<int32_t>(result.histogram.size());
  const Binning binning = {
      result.min, result.max > result.min ? bins / (result.max - result.min) : 0, bins - 1};
  lock.Unlock();
  // Neighbours are counted apart, so that one need not wait for the count that another has stored.
  std::vector<std::array<uint32_t, 4>> counts(bins);
  if constexpr (std::is_same_v<T, float>) {
    std::array<int32_t, kMomentsBlock> found;
    for (; values.size() >= kMomentsBlock; values.remove_prefix(kMomentsBlock)) {
      kernels_.bins(values.data(), binning, found.data());
#pragma GCC unroll 8
      for (size_t i = 0; i < kMomentsBlock; ++i) ++counts[found[i]][i % 4];
    }
  }
  for (const T value : values) ++counts[binning.Of(static_cast<double>(value))][0];
  lock.Relock();
  for (int32_t bin = 0; bin < bins; ++bin) {
    for (const uint32_t count : counts[bin]) result.histogram[bin] += count;
  }
}

template <typename T>
void StatisticsSink::AddToMoments(size_t task, absl::Span<const T> values) {
  auto moments = std::make_unique<ExactMoments>();
  T least = values[0];
  T most = values[0];
  absl::Span<const T> left = values;
  if constexpr (std::is_same_v<T, float>) {
    std::vector<BlockMoments> blocks;
    std::vector<float> others;
    for (; left.size() >= kMomentsBlock; left.remove_prefix(kMomentsBlock)) {
      const BlockMoments block = kernels_.moments(left.data());
      least = std::min(least, block.least);
      most = std::max(most, block.most);
      if (block.exact) {
        blocks.push_back(block);
      } else {
        others.insert(others.end(), left.begin(), left.begin() + kMomentsBlock);
      }
    }
    moments->Add(absl::MakeConstSpan(blocks));
    moments->Add(absl::MakeConstSpan(others));
  }
  for (const T value : left) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  moments->Add(left);
  // Adding zero makes -0 and +0 one value, so that it does not matter which came first.
  const double min = static_cast<double>(least) + 0.0;
  const double max = static_cast<double>(most) + 0.0;

  const MutexLock lock(mutex_);
  Statistics& result = results_[task];
  result.min = result.count == 0 ? min : std::min(result.min, min);
  result.max = result.count == 0 ? max : std::max(result.max, max);
  if (result.count > 0) moments->Add(*moments_[task]);
  moments_[task] = std::move(moments);
  result.count += values.size();
  if (result.count < tasks_[task].range.size() * tasks_[task].packing()) return;
  result.amax = std::max(std::abs(result.min), std::abs(result.max));
  result.mean = moments_[task]->Mean();
  result.std = std::sqrt(moments_[task]->Variance());
  moments_[task] = nullptr;
}

std::optional<double> ExpectedStd(const Task& task) {
  const TensorSpec& spec = task.plan->spec();
  if (!spec.steps.empty() || !spec.parts.empty() || spec.normalize != nullptr ||
      task.encoding().scaled() || task.range.size() == 0) {
    return std::nullopt;
  }
  using Result = std::optional<double>;
  const Overloaded of = {
      [](const init::Bits&) -> Result { return 0x1p32 / std::sqrt(12.0); },
      [](const init::Uniform& u) -> Result { return (u.high - u.low) / std::sqrt(12.0); },
      [](const init::Normal& n) -> Result { return n.std; },
      [](const init::TruncatedNormal& t) -> Result { return TruncatedStd(t); },
      [](const init::Constant&) -> Result { return 0.0; },
      [&](const init::Orthogonal& o) -> Result {
        const uint64_t longer = std::max(spec.shape[0], Elements(spec.shape) / spec.shape[0]);
        return std::abs(o.gain) / std::sqrt(static_cast<double>(longer));
      },
      [](const auto&) -> Result { return std::nullopt; },
  };
  return InDefaultFloatEnvironment([&] { return std::visit(of, spec.init); });
}

}  // namespace sameseed
