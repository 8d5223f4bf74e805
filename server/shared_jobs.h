// When a cluster starts, every rank asks for the same checksums. This computes them once.
#ifndef SAMESEED_SERVER_SHARED_JOBS_H_
#define SAMESEED_SERVER_SHARED_JOBS_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/base/mutex.h"
#include "server/job.h"

namespace sameseed::server {

// Unary requests with the same bytes share one job while it runs. Thread-safe.
class SharedJobs {
 public:
  using OnEnd = std::function<void(const Outcome&, bool shared)>;

  explicit SharedJobs(const Job::Context& context) : context_(context) {}

  // Calls `on_end` once, perhaps before returning. Calling the result gives up, which ends this
  // request as cancelled, and the job too if no other request wants it.
  std::function<void()> Join(wire::Method method, std::string request, OnEnd on_end);

 private:
  struct Group {
    std::shared_ptr<Job> job;
    std::map<uint64_t, OnEnd> members;
    uint64_t joined = 0;
  };
  using Key = std::pair<wire::Method, std::array<uint8_t, 32>>;

  void Leave(const Key& key, const std::shared_ptr<Group>& group, uint64_t member);
  void Finish(const Key& key, const std::shared_ptr<Group>& group, const Outcome& outcome);

  const Job::Context context_;
  absl::Mutex mutex_;
  std::map<Key, std::shared_ptr<Group>> groups_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_SHARED_JOBS_H_
