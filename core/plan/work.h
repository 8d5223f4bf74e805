// Estimates of what tasks cost. The unit is the work of one plain normal element on a CPU.
// tests/cost compares these with the instructions that are run, and bench/work.py with the time.
#ifndef SAMESEED_CORE_PLAN_WORK_H_
#define SAMESEED_CORE_PLAN_WORK_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/spec/task.h"

namespace sameseed {

// Starting on one patch, and finishing one group's norm.
inline constexpr uint64_t kWorkOfAPatch = 256;
inline constexpr uint64_t kWorkOfANorm = 128;

// Roughly the most that one of a task's elements takes, for cutting the task into even turns. It is
// a power of two.
uint64_t ElementCost(const Task& task);

// What each task adds, when they are made together and in order. A table that several of them share
// counts for the last. These charge any Allowance, and mean nothing once that is spent.
std::vector<uint64_t> WorkOfEach(absl::Span<const Task> tasks);

// The sum of those, which saturates.
uint64_t WorkOf(absl::Span<const Task> tasks, uint64_t passes = 1);

// Holds work to a server's limit, if that is not 0.
absl::Status CheckWork(uint64_t work, uint64_t limit);

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_WORK_H_
