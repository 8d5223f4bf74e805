#include "client/cpp/replicas.h"

#include <algorithm>
#include <thread>

#include "absl/time/clock.h"
#include "core/base/status.h"
#include "proto/response.h"

namespace sameseed::client {

Replicas::Replicas(std::vector<HostPort> names, Security security)
    : names_(std::move(names)),
      security_(std::move(security)),
      failover_(security_.tls, !security_.token.empty()) {}

void Replicas::LookUp() {
  Lookup lookup = Lookup::Of(names_);
  const MutexLock lock(mutex_);
  failover_.LookedUp(std::move(lookup), Clock::now());
  changed_.SignalAll();
}

size_t Replicas::size() {
  MutexLock lock(mutex_);
  if (failover_.LookUpIsDue(Clock::now())) {
    lock.Unlock();
    LookUp();
    lock.Relock();
  }
  return std::max<size_t>(1, failover_.usable());
}

void Replicas::Probe(Failover::Attempts& attempts, const Failover::Step& step,
                     const std::atomic<bool>& cancelled) {
  MutexLock lock(mutex_);
  const Endpoint endpoint = failover_.endpoint(step.replica);
  lock.Unlock();
  // A new connection each time, so that gRPC's own backoff never delays a replica's return.
  Link link = {Connection::Open(endpoint, security_)};
  const auto receive = [&](absl::string_view bytes) -> absl::StatusOr<bool> {
    SAMESEED_ASSIGN_OR_RETURN(link.capabilities, wire::ParseCapabilities(bytes));
    return true;
  };
  CallResult result =
      link.connection->Run({wire::Method::kGetCapabilities, "", receive, cancelled, step.time});
  if (!result.link_is_up) result.status = Diagnose(result.status, endpoint, security_);
  lock.Relock();
  failover_.Probed(attempts, step, result, link.capabilities.version, link.capabilities.formats,
                   cancelled, Clock::now());
  if (!failover_.connected(step.replica)) link.connection = nullptr;
  links_[step.replica] = std::move(link);
  changed_.SignalAll();
}

absl::StatusOr<Replicas::Answerer> Replicas::Run(Failover::Attempts attempts,
                                                 const std::atomic<bool>& cancelled,
                                                 const Try& attempt) {
  while (!cancelled) {
    MutexLock lock(mutex_);
    SAMESEED_ASSIGN_OR_RETURN(const Failover::Step step, failover_.Next(attempts, Clock::now()));
    if (step.kind == Failover::Step::kWait) {
      lock.Wait(changed_, absl::Now() + absl::FromChrono(step.time));
      continue;
    }
    const Link link = links_[step.replica];
    lock.Unlock();
    if (step.kind == Failover::Step::kLookUp) LookUp();
    if (step.kind == Failover::Step::kProbe) Probe(attempts, step, cancelled);
    if (step.kind != Failover::Step::kCall) continue;

    bool gained = false;
    CallResult result = attempt(*link.connection, link.capabilities.max_work, step.time, gained);
    result.from_receiver |= cancelled;  // And so is not held against the replica.
    lock.Relock();
    SAMESEED_ASSIGN_OR_RETURN(const bool again,
                              failover_.Called(attempts, step, result, gained, Clock::now()));
    if (!again) return Answerer{step.replica, failover_.endpoint(step.replica).label};
    if (!failover_.connected(step.replica)) links_[step.replica].connection = nullptr;
  }
  return absl::CancelledError();
}

std::vector<Capabilities> Replicas::DescribeAll() {
  const std::atomic<bool> never = false;
  std::vector<std::jthread> probes;
  MutexLock lock(mutex_);
  for (size_t replica = 0; replica < failover_.size(); ++replica) {
    const auto step =
        failover_.listed(replica) ? failover_.ProbeNow(replica, Clock::now()) : std::nullopt;
    if (!step) continue;
    probes.emplace_back([this, step, &never] {
      Failover::Attempts attempts = {};
      Probe(attempts, *step, never);
    });
  }
  lock.Unlock();
  probes.clear();
  lock.Relock();
  std::vector<Capabilities> all;
  for (size_t replica = 0; replica < failover_.size(); ++replica) {
    if (!failover_.listed(replica)) continue;
    all.push_back(links_[replica].capabilities);
    all.back().address = failover_.endpoint(replica).label;
    if (!failover_.connected(replica)) all.back().problem = failover_.ProblemOf(replica);
  }
  return all;
}

}  // namespace sameseed::client
