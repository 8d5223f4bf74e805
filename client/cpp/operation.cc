#include "client/cpp/operation.h"

#include <thread>

#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/plan/work.h"

namespace sameseed::client {

Operation::Operation(Replicas& replicas, std::chrono::milliseconds patience, uint64_t work,
                     uint64_t total_bytes, const Progress& progress)
    : replicas_(replicas),
      patience_(patience),
      work_(work),
      total_bytes_(total_bytes),
      progress_(progress) {}

absl::StatusOr<Replicas::Answerer> Operation::Run(const Fetch& fetch) {
  uint64_t counted = 0;
  const auto count_to = [&](uint64_t bytes) {
    if (bytes > counted) CountDone(bytes - std::exchange(counted, bytes));
  };
  const auto on_progress = [&](const wire::Headway& headway) {
    if (headway.done < headway.total)
      count_to(static_cast<uint64_t>(__uint128_t{fetch.bytes} * headway.done / headway.total));
  };
  const auto attempt = [&](Connection& connection, uint64_t max_work,
                           std::chrono::milliseconds silence, bool& gained) -> CallResult {
    if (absl::Status status = CheckWork(work_, max_work); !status.ok()) return {std::move(status)};
    const uint64_t before = fetch.headway ? fetch.headway() : 0;
    CallResult result = connection.Run({fetch.method, fetch.request(), fetch.receive, cancelled_,
                                        silence, on_progress, fetch.compute_afresh});
    gained = fetch.headway && fetch.headway() != before;
    return result;
  };
  auto answerer = replicas_.Run({patience_, fetch.excluded}, cancelled_, attempt);
  if (answerer.ok()) count_to(fetch.bytes);
  return answerer;
}

void Operation::FailIf(const absl::Status& error) {
  status_.Update(error);
  if (!status_.ok()) cancelled_ = true;
}

absl::Status Operation::ForEach(const std::vector<Portion>& portions, size_t threads,
                                const std::function<absl::Status(const Portion&)>& handle) {
  const auto work = [&] {
    MutexLock lock(mutex_);
    while (status_.ok() && next_portion_ < portions.size()) {
      const Portion& portion = portions[next_portion_++];
      lock.Unlock();
      const absl::Status result = handle(portion);
      lock.Relock();
      FailIf(result);
    }
    if (--running_ == 0) ended_.Signal();
  };
  std::vector<std::jthread> workers;
  MutexLock lock(mutex_);
  running_ = std::min(threads, portions.size());
  while (workers.size() < running_) workers.emplace_back(work);
  for (bool finished = false; !finished;) {
    if (running_ > 0) lock.Wait(ended_, absl::Now() + absl::Milliseconds(20));
    finished = running_ == 0;
    if (!progress_ || !status_.ok()) continue;
    lock.Unlock();
    const absl::Status verdict = progress_(done_, total_bytes_);
    lock.Relock();
    FailIf(verdict);
  }
  return status_;
}

}  // namespace sameseed::client
