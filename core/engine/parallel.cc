#include "core/engine/parallel.h"

#include <pthread.h>
#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/arithmetic.h"
#include "core/base/file.h"
#include "core/base/float_environment.h"

namespace sameseed {
namespace {

// oneTBB's state does not survive fork: its workers are gone, and may have held its locks. So a
// child never touches it, if its parent had.
std::atomic<bool> tbb_in_use = false;
std::atomic<bool> tbb_broken = false;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { tbb_broken = tbb_in_use.load(); });

std::string ReadOrEmpty(const std::string& path) { return ReadSmallFile(path).value_or(""); }

// From "QUOTA PERIOD", in which a quota of "max" or -1 means none.
int ParseQuota(const std::string& text) {
  const std::vector<std::string> fields =
      absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  uint64_t quota = 0;
  uint64_t period = 0;
  if (fields.size() != 2 || !absl::SimpleAtoi(fields[0], &quota) ||
      !absl::SimpleAtoi(fields[1], &period) || period == 0) {
    return 0;
  }
  return static_cast<int>(std::min<uint64_t>(CeilDivide(quota, period), 1 << 20));
}

}  // namespace

int CpuQuota(const std::string& root) {
  int least = 0;
  const std::string groups = ReadOrEmpty(root + "/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(groups, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool v1 = std::count(controllers.begin(), controllers.end(), "cpu") > 0;
    if (!v1 && !fields[1].empty()) continue;
    for (std::string group = fields[2] + "/"; group.find('/') != std::string::npos;) {
      group.resize(group.rfind('/'));
      const std::string folder = absl::StrCat(root, "/sys/fs/cgroup", v1 ? "/cpu" : "", group);
      const int quota = ParseQuota(v1 ? ReadOrEmpty(folder + "/cpu.cfs_quota_us") + " " +
                                            ReadOrEmpty(folder + "/cpu.cfs_period_us")
                                      : ReadOrEmpty(folder + "/cpu.max"));
      if (quota > 0 && (least == 0 || quota < least)) least = quota;
    }
  }
  return least;
}

int DefaultThreads() {
  const int processors = tbb::info::default_concurrency();
  const int quota = CpuQuota();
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
