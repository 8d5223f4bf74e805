// When a cluster starts, every rank asks for the same checksums. This computes them once.
#ifndef SAMESEED_SERVER_SHARED_JOBS_H_
#define SAMESEED_SERVER_SHARED_JOBS_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "core/base/mutex.h"
#include "server/job.h"

namespace sameseed::server {

// Requests that have one answer, and the same bytes, share one job while it runs. Thread-safe.
class SharedJobs {
 public:
  // As a Job's. `on_end` may be called before Join returns.
  struct Callbacks {
    std::function<void()> on_accepted;
    std::function<void(const Outcome&, bool shared)> on_end;
  };

  struct Membership {
    // Ends this request as cancelled, and the job too if no other request wants it.
    std::function<void()> leave;
    std::shared_ptr<const Meter> meter;
  };

  explicit SharedJobs(const Job::Context& context) : context_(context) {}

  // A request that may not use the cache gets a job of its own.
  Membership Join(Job::Request request, Callbacks callbacks);

 private:
  struct Group {
    std::shared_ptr<Job> job;
    std::map<uint64_t, Callbacks> members;
    uint64_t joined = 0;
    bool accepted = false;
  };
  using Key = std::tuple<wire::Method, std::array<uint8_t, 32>, uint64_t, bool>;

  void Accept(Group& group);
  void Leave(const Key& key, const std::shared_ptr<Group>& group, uint64_t member);
  void Finish(const Key& key, const std::shared_ptr<Group>& group, const Outcome& outcome);

  const Job::Context context_;
  std::atomic<uint64_t> loners_ = 0;
  absl::Mutex mutex_;
  std::map<Key, std::shared_ptr<Group>> groups_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_SHARED_JOBS_H_
