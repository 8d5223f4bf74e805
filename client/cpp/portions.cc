#include "client/cpp/portions.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/plan/work.h"

namespace sameseed::client {
namespace {

// Well under the 1 MB that nginx allows by default.
constexpr uint64_t kMostRequestBytes = 512 << 10;

}  // namespace

std::vector<Portion> Apportion(absl::Span<const Task> tasks, uint64_t work, size_t most_tasks,
                               bool divide) {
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
    held_work = SaturatingAdd(held_work, WorkOf({&portions.back().tasks.back(), 1}));
    held_bytes += bytes;
  };
  const uint64_t stride = CeilDivide(work, format::kChunkElements) * format::kChunkElements;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    Range left = task.range;
    for (; divide && !task.needs_preparing() && left.size() > stride; left.begin += stride) {
      add(i, {left.begin, left.begin + stride}, true);
    }
    add(i, left, i == 0 || !SharesPreparation(tasks[i - 1], task));
  }
  return portions;
}

}  // namespace sameseed::client
