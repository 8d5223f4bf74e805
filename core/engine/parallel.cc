#include "core/engine/parallel.h"

#include <pthread.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <vector>

#include "core/base/float_environment.h"
#include "core/base/platform.h"

namespace sameseed {
namespace {

// oneTBB's state does not survive fork: its workers are gone, and may have held its locks. So a
// child never touches it, if its parent had.
std::atomic<bool> tbb_in_use = false;
std::atomic<bool> tbb_broken = false;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { tbb_broken = tbb_in_use.load(); });

}  // namespace

int DefaultThreads() {
  const int processors = tbb::info::default_concurrency();
  const int quota = platform::CpuQuota();
  return quota == 0 ? processors : std::min(processors, quota);
}

struct ThreadTeam::Arena {
  std::optional<tbb::global_control> permit;  // oneTBB otherwise stops at the processor count.
  tbb::task_arena arena;
};

ThreadTeam::ThreadTeam(int threads) : size_(threads) {
  if (size() == 1) return;
  arena_.reset(new Arena{std::nullopt, tbb::task_arena(threads)});
  if (threads > tbb::info::default_concurrency()) {
    tbb_in_use = true;
    arena_->permit.emplace(tbb::global_control::max_allowed_parallelism, threads);
  }
}

ThreadTeam::~ThreadTeam() {
  if (tbb_broken) std::ignore = arena_.release();
}

int ThreadTeam::size() const { return tbb_broken ? 1 : size_; }

void ThreadTeam::Enter(const std::function<void()>& work) {
  if (size() == 1) return work();
  tbb_in_use = true;
  arena_->arena.execute(work);
}

absl::Status ThreadTeam::ForEach(size_t count, const std::function<absl::Status(size_t)>& work) {
  std::vector<absl::Status> results(count);
  const auto run = [&](size_t index) {
    results[index] = InDefaultFloatEnvironment([&] { return work(index); });
  };
  if (count <= 1 || size() == 1) {
    for (size_t index = 0; index < count; ++index) run(index);
  } else {
    // Isolated, so that a thread waiting here never picks up the outer work that is waiting for it.
    Enter(
        [&] { tbb::this_task_arena::isolate([&] { tbb::parallel_for(size_t{0}, count, run); }); });
  }
  absl::Status first;
  for (const absl::Status& result : results) first.Update(result);
  return first;
}

}  // namespace sameseed
