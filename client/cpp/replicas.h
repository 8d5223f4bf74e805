// The connections behind a client, which many threads use as one Failover tells them to.
#ifndef SAMESEED_CLIENT_CPP_REPLICAS_H_
#define SAMESEED_CLIENT_CPP_REPLICAS_H_

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/connection.h"
#include "client/cpp/failover.h"
#include "core/base/mutex.h"
#include "core/engine/generator.h"

namespace sameseed::client {

// Thread-safe.
class Replicas {
 public:
  // One try at getting something from a replica, given the most work that it takes in a request and
  // the longest silence to allow. It sets `gained` if anything arrived that a further try need not
  // ask for.
  using Try = std::function<CallResult(Connection&, uint64_t max_work,
                                       std::chrono::milliseconds silence, bool& gained)>;

  struct Answerer {
    size_t replica = 0;
    std::string label;
  };

  Replicas(std::vector<HostPort> names, Security security);

  // How many are worth trying, but at least 1.
  size_t size();

  // Tries until it succeeds, the policy gives up or `cancelled` is set.
  absl::StatusOr<Answerer> Run(Failover::Attempts attempts, const std::atomic<bool>& cancelled,
                               const Try& attempt);

  // Probes every replica that is known.
  std::vector<Capabilities> DescribeAll();

 private:
  struct Link {
    std::shared_ptr<Connection> connection;
    Capabilities capabilities;
  };

  void LookUp() ABSL_LOCKS_EXCLUDED(mutex_);
  void Probe(Failover::Attempts& attempts, const Failover::Step& step,
             const std::atomic<bool>& cancelled) ABSL_LOCKS_EXCLUDED(mutex_);

  const std::vector<HostPort> names_;
  const Security security_;
  absl::Mutex mutex_;
  absl::CondVar changed_;
  Failover failover_ ABSL_GUARDED_BY(mutex_);
  std::map<size_t, Link> links_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_REPLICAS_H_
