#include "client/cpp/portions.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/plan/work.h"

namespace sameseed::client {
namespace {

// Well under the 1 MB that nginx allows by default.
constexpr uint64_t kMostRequestBytes = 512 << 10;

constexpr size_t kMostTasks = 1024;
constexpr size_t kMostBins = 1 << 18;

}  // namespace

std::vector<Portion> Apportion(absl::Span<const Task> tasks, uint64_t work, uint32_t bins) {
  const size_t most_tasks = std::min<size_t>(kMostTasks, kMostBins / std::max(bins, 1U));
  const std::vector<uint64_t> works = WorkOfEach(tasks);
  std::vector<Portion> portions;
  uint64_t held_work = 0;
  uint64_t held_bytes = 0;
  const auto add = [&](size_t origin, Range range, bool may_start_portion) {
    // Counting pieces as bytes also keeps a request within a server's budget for planning it.
    const uint64_t bytes = tasks[origin].plan->size_bound() + tasks[origin].plan->pieces();
    const bool full = held_work >= work || held_bytes + bytes > kMostRequestBytes;
    if (portions.empty() ||
        (may_start_portion && (full || portions.back().tasks.size() >= most_tasks))) {
      portions.emplace_back();
      held_work = held_bytes = 0;
    }
    portions.back().tasks.push_back(tasks[origin]);
    portions.back().tasks.back().range = range;
    portions.back().origins.push_back(origin);
    const uint64_t parts = CeilDivide(tasks[origin].range.size() + 1, range.size() + 1);
    held_work = SaturatingAdd(held_work, std::max(range.size(), works[origin] / parts));
    held_bytes += bytes;
  };
  const uint64_t stride = CeilDivide(work, format::kChunkElements) * format::kChunkElements;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    Range left = task.range;
    for (; bins == 0 && !task.needs_preparing() && left.size() > stride; left.begin += stride) {
      add(i, {left.begin, left.begin + stride}, true);
    }
    add(i, left, i == 0 || !SharesPreparation(tasks[i - 1], task));
  }
  return portions;
}

}  // namespace sameseed::client
