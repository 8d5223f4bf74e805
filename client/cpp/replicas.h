// The servers behind a client, and which of them to try next.
#ifndef SAMESEED_CLIENT_CPP_REPLICAS_H_
#define SAMESEED_CLIENT_CPP_REPLICAS_H_

#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "client/cpp/connection.h"
#include "core/base/address.h"
#include "core/engine/generator.h"

namespace sameseed::client {

using Clock = std::chrono::steady_clock;

// Thread-safe. A replica is probed with GetCapabilities before its first use and after any failure.
class Replicas {
 public:
  struct Replica;

  struct Lease {
    Replica* replica;
    std::shared_ptr<Connection> connection;
    std::string label;
    uint64_t max_work;
  };

  Replicas(std::vector<HostPort> names, Security security);
  ~Replicas();

  // At least 1.
  size_t size();

  // The least busy replica that works, other than `excluded`. Waits until `give_up` for one, unless
  // waiting cannot help, and a little longer while some have not been tried.
  absl::StatusOr<Lease> Acquire(const Replica* excluded, Clock::time_point give_up,
                                const std::atomic<bool>& cancelled);

  // Ends a lease. A failure makes the replica rest for a while, at least `result.retry_after`.
  void Release(const Lease& lease, const CallResult& result);

  // Probes every replica now.
  std::vector<Capabilities> DescribeAll();

 private:
  void Resolve(std::unique_lock<std::mutex>& lock);
  Replica* Choose(const Replica* excluded, bool prefer_connected);
  void Probe(Replica& replica, const std::atomic<bool>* cancelled,
             std::unique_lock<std::mutex>& lock);
  void Rest(Replica& replica, const absl::Status& why, std::chrono::milliseconds least);
  absl::Status Explain(const Replica* excluded) const;

  const std::vector<HostPort> names_;
  const Security security_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Replica> replicas_;  // Never shrinks, since leases point into it.
  Clock::time_point next_resolve_;
  absl::Status resolve_problem_;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_REPLICAS_H_
