#include "client/cpp/operation.h"

#include <condition_variable>
#include <optional>
#include <thread>

#include "absl/strings/match.h"
#include "core/base/status.h"

namespace sameseed::client {
namespace {

using namespace std::chrono_literals;

// A server that says it is full is alive, and worth waiting longer for.
constexpr auto kExtraPatienceWhenFull = 12s;

// Time that a replica spent working before it failed is not time spent failing, this many times.
constexpr int kMostExcusedAttempts = 16;

absl::Status WithAdvice(const absl::Status& status) {
  if (!absl::StrContains(status.message(), "larger than max")) return status;
  return {status.code(), absl::StrCat(status.message(), "; a long literal needs a server with a ",
                                      "larger --max-message-size")};
}

bool WorthRetrying(const CallResult& result) {
  if (result.from_receiver || absl::IsInvalidArgument(result.status)) return false;
  return !absl::IsResourceExhausted(result.status) || result.retry_after.has_value();
}

}  // namespace

Operation::Operation(Replicas& replicas, std::chrono::milliseconds patience, uint64_t work,
                     uint64_t total_bytes, const Progress& progress)
    : replicas_(replicas),
      patience_(patience),
      work_(work),
      total_bytes_(total_bytes),
      progress_(progress) {}

absl::StatusOr<Replicas::Lease> Operation::Run(const Errand& errand) {
  std::optional<Clock::time_point> failing_since;
  Clock::duration patience = patience_;
  int excused = 0;
  while (true) {
    SAMESEED_ASSIGN_OR_RETURN(
        Replicas::Lease lease,
        replicas_.Acquire(errand.excluded, failing_since.value_or(Clock::now()) + patience,
                          cancelled_));
    const uint64_t before = errand.headway ? errand.headway() : 0;
    const Clock::time_point started = Clock::now();
    CallResult result = {CheckWork(work_, lease.max_work)};
    if (result.status.ok()) {
      result =
          lease.connection->Run({errand.method, errand.request(), errand.receive, &cancelled_});
    }
    const bool retry = !result.status.ok() && WorthRetrying(result) && !cancelled_;
    replicas_.Release(lease, retry ? result : CallResult());
    if (result.status.ok()) return lease;
    if (!retry) {
      const bool ours = result.from_receiver && !absl::IsDataLoss(result.status);
      return ours ? result.status : At(lease.label, WithAdvice(result.status));
    }
    if (!failing_since || (errand.headway && errand.headway() != before)) {
      failing_since = Clock::now();
    } else if (result.acknowledged && !result.retry_after && excused++ < kMostExcusedAttempts) {
      *failing_since += Clock::now() - started;
    }
    patience = patience_ + (result.retry_after ? kExtraPatienceWhenFull : 0s);
  }
}

absl::Status Operation::ForEach(const std::vector<Portion>& portions, size_t threads,
                                const std::function<absl::Status(const Portion&)>& handle) {
  std::mutex mutex;
  std::condition_variable ended;
  absl::Status status;
  size_t next = 0;
  size_t running = std::min(threads, portions.size());
  const auto fail_if = [&](const absl::Status& error) {
    status.Update(error);
    if (!status.ok()) cancelled_ = true;
  };
  const auto work = [&] {
    std::unique_lock lock(mutex);
    while (status.ok() && next < portions.size()) {
      const Portion& portion = portions[next++];
      lock.unlock();
      const absl::Status result = handle(portion);
      lock.lock();
      fail_if(result);
    }
    if (--running == 0) ended.notify_one();
  };
  std::vector<std::jthread> workers;
  std::unique_lock lock(mutex);
  while (workers.size() < running) workers.emplace_back(work);
  for (bool finished = false; !finished;) {
    finished = ended.wait_for(lock, 20ms, [&] { return running == 0; });
    if (!progress_ || !status.ok()) continue;
    lock.unlock();
    const absl::Status verdict = progress_(done_, total_bytes_);
    lock.lock();
    fail_if(verdict);
  }
  return status;
}

}  // namespace sameseed::client
