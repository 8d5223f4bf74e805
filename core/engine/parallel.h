// Spreading work over oneTBB's threads.
#ifndef SAMESEED_CORE_ENGINE_PARALLEL_H_
#define SAMESEED_CORE_ENGINE_PARALLEL_H_

#include <cstddef>
#include <functional>
#include <memory>

#include "absl/status/status.h"

namespace sameseed {

// How many threads this process can keep busy: its processors, or fewer under a container's quota.
int DefaultThreads();

// A fixed number of threads, the caller's among them. Thread-safe.
class ThreadTeam {
 public:
  explicit ThreadTeam(int threads);
  ~ThreadTeam();

  // 1 in the child of a fork, if its parent had run any team on several threads.
  int size() const;

  // Runs `work` on this thread, with the others ready to help with oneTBB's algorithms.
  void Enter(const std::function<void()>& work);

  // Calls work(0) ... work(count - 1), each in the default floating-point environment, and returns
  // the error of the lowest index that had one.
  absl::Status ForEach(size_t count, const std::function<absl::Status(size_t)>& work);

 private:
  struct Arena;

  const int size_;
  std::unique_ptr<Arena> arena_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_PARALLEL_H_
