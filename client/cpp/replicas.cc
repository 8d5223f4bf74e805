#include "client/cpp/replicas.h"

#include <algorithm>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "proto/response.h"

namespace sameseed::client {

using namespace std::chrono_literals;

struct Replicas::Replica {
  Endpoint endpoint;
  std::shared_ptr<Connection> connection;  // Null until it has answered a probe.
  Capabilities capabilities;
  int leases = 0;
  int failures = 0;  // In a row.
  bool probing = false;
  bool listed = true;    // Whether its name still resolves to it.
  bool refused = false;  // For a reason that waiting will not cure.
  Clock::time_point rests_until;
  absl::Status problem;
};

namespace {

constexpr auto kGraceForUntried = 8s;

// A name with one address of each family, such as localhost, is one machine. Otherwise each
// address of the first family is a replica.
std::vector<Endpoint> EndpointsOf(const HostPort& name, const std::vector<HostPort>& addresses) {
  const HostPort& first = addresses.front();
  const HostPort& last = addresses.back();
  if (addresses.size() == 2 && first.is_ipv6() != last.is_ipv6()) {
    return {{name.ToString(),
             absl::StrCat("ipv6:[::ffff:", first.host, "]:", first.port, ",", last.ToString()),
             name.ToString(), first.IsLoopback() && last.IsLoopback()}};
  }
  std::vector<Endpoint> endpoints;
  for (const HostPort& address : addresses) {
    if (address.is_ipv6() != first.is_ipv6()) break;
    endpoints.push_back({addresses.size() == 1 ? name.ToString() : address.ToString(),
                         (address.is_ipv6() ? "ipv6:" : "ipv4:") + address.ToString(),
                         name.ToString(), address.IsLoopback()});
  }
  return endpoints;
}

// gRPC's messages for a failed connection bury the reason at the end.
std::string Reason(const absl::Status& status, bool tls) {
  std::string reason(status.message());
  if (!absl::StartsWith(reason, "failed to connect")) return reason;
  reason.erase(0, reason.rfind(": ") + 2);
  if (absl::StrContains(reason, "handshake") || absl::StrContains(reason, "Peer name") ||
      absl::StrContains(reason, "SSL routines")) {
    return reason + " (check --tls-ca, the server's name, and that it uses TLS)";
  }
  if (!absl::StrContains(reason, "Socket closed") && !absl::StrContains(reason, "reset"))
    return reason;
  return reason + (tls ? " (it may want a client certificate, or another one)"
                       : " (it may want TLS: see --tls-ca)");
}

}  // namespace

Replicas::Replicas(std::vector<HostPort> names, Security security)
    : names_(std::move(names)), security_(std::move(security)) {}

Replicas::~Replicas() = default;

// Names are looked up again while things fail, since a restarted pod has a new address.
void Replicas::Resolve(std::unique_lock<std::mutex>& lock) {
  if (Clock::now() < next_resolve_) return;
  next_resolve_ = Clock::now() + 1s;
  lock.unlock();
  std::vector<Endpoint> endpoints;
  absl::Status problem;
  for (const HostPort& name : names_) {
    const absl::StatusOr<std::vector<HostPort>> addresses = name.Resolve();
    problem.Update(addresses.status());
    if (!addresses.ok()) continue;
    for (Endpoint& endpoint : EndpointsOf(name, *addresses))
      endpoints.push_back(std::move(endpoint));
  }
  lock.lock();
  resolve_problem_ = problem;
  for (Replica& replica : replicas_) replica.listed &= !problem.ok();
  for (Endpoint& endpoint : endpoints) {
    const auto known = std::find_if(
        replicas_.begin(), replicas_.end(),
        [&](const Replica& replica) { return replica.endpoint.target == endpoint.target; });
    if (known == replicas_.end()) {
      replicas_.push_back({std::move(endpoint)});
    } else {
      known->listed = true;
    }
  }
}

size_t Replicas::size() {
  std::unique_lock lock(mutex_);
  Resolve(lock);
  return std::max<size_t>(1,
                          std::count_if(replicas_.begin(), replicas_.end(),
                                        [](const Replica& r) { return r.listed && !r.refused; }));
}

Replicas::Replica* Replicas::Choose(const Replica* excluded, bool prefer_connected) {
  Replica* best = nullptr;
  std::tuple<bool, int, bool, uint32_t> best_rank;
  for (Replica& replica : replicas_) {
    if (&replica == excluded || !replica.listed || replica.refused || replica.probing ||
        replica.rests_until > Clock::now()) {
      continue;
    }
    // Ties are broken at random, or a thousand ranks would all start on the first replica.
    const decltype(best_rank) rank = {prefer_connected && replica.connection == nullptr,
                                      replica.leases, replica.failures > 0, random_()};
    if (best != nullptr && rank >= best_rank) continue;
    best = &replica;
    best_rank = rank;
  }
  return best;
}

void Replicas::Probe(Replica& replica, const std::atomic<bool>* cancelled,
                     std::unique_lock<std::mutex>& lock) {
  if (!security_.token.empty() && !security_.tls && !replica.endpoint.loopback) {
    replica.refused = true;
    replica.problem = BadInput("a token is never sent beyond loopback without TLS; add --tls-ca");
    return;
  }
  replica.probing = true;
  const auto limit = replica.failures == 0 ? 2s : 4s;
  lock.unlock();
  // A new connection each time, so that gRPC's own backoff never delays a replica's return.
  std::shared_ptr<Connection> connection = Connection::Open(replica.endpoint, security_);
  Capabilities capabilities;
  const auto receive = [&](absl::string_view bytes) -> absl::StatusOr<bool> {
    SAMESEED_ASSIGN_OR_RETURN(capabilities, wire::ParseCapabilities(bytes));
    return true;
  };
  absl::Status status =
      connection->Run({wire::Method::kGetCapabilities, "", receive, cancelled, limit}).status;
  lock.lock();
  replica.probing = false;
  replica.capabilities = capabilities;
  if (status.ok() &&
      std::count(capabilities.formats.begin(), capabilities.formats.end(), format::kVersion) == 0) {
    status = absl::UnimplementedError(absl::StrCat("it does not serve format ", format::kVersion));
  }
  replica.refused = absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
                    absl::IsUnimplemented(status);
  if (status.ok()) {
    replica.connection = std::move(connection);
  } else if (cancelled == nullptr || !*cancelled) {
    Rest(replica, status, 0ms);
  }
  changed_.notify_all();
}

void Replicas::Rest(Replica& replica, const absl::Status& why, std::chrono::milliseconds least) {
  replica.problem = why;
  const std::chrono::milliseconds backoff =
      std::min(40ms * (1 << std::min(replica.failures++, 6)), 1000ms);
  const double jitter = std::uniform_real_distribution(0.5, 1.5)(random_);
  replica.rests_until =
      Clock::now() + least + std::chrono::duration_cast<Clock::duration>(backoff * jitter);
}

absl::Status Replicas::Explain(const Replica* excluded) const {
  std::vector<std::string> reasons;
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  for (const Replica& replica : replicas_) {
    if (&replica == excluded || !replica.listed) continue;
    const std::string reason = Reason(replica.problem, security_.tls);
    reasons.push_back(
        absl::StrCat(replica.endpoint.label, ": ", reason.empty() ? "no answer" : reason));
    if (replica.refused || absl::IsResourceExhausted(replica.problem) ||
        absl::IsDataLoss(replica.problem)) {
      code = replica.problem.code();
    }
  }
  if (!resolve_problem_.ok()) reasons.emplace_back(resolve_problem_.message());
  if (reasons.empty()) return BadInput("confirming on a second replica needs two replicas");
  return {code, absl::StrCat(excluded == nullptr ? "no server could be used: "
                                                 : "no second replica could confirm the checksum: ",
                             absl::StrJoin(reasons, "; "))};
}

absl::StatusOr<Replicas::Lease> Replicas::Acquire(const Replica* excluded,
                                                  Clock::time_point give_up,
                                                  const std::atomic<bool>& cancelled) {
  std::unique_lock lock(mutex_);
  Replica* probed = nullptr;
  bool disappointed = false;  // After one failed probe, a busy replica is better than an idle one.
  while (!cancelled) {
    Replica* replica = probed != nullptr && probed->connection != nullptr
                           ? probed
                           : Choose(excluded, disappointed);
    const bool untried =
        replica != nullptr && replica->connection == nullptr && replica->failures == 0;
    if (replica != probed && Clock::now() >= give_up + (untried ? kGraceForUntried : 0s)) {
      return Explain(excluded);
    }
    probed = nullptr;
    if (replica != nullptr && replica->connection != nullptr) {
      ++replica->leases;
      return Lease{replica, replica->connection, replica->endpoint.label,
                   replica->capabilities.max_work};
    }
    if (replica != nullptr) {
      Probe(*replica, &cancelled, lock);
      if (replica->connection != nullptr) {
        probed = replica;
      } else {
        disappointed = true;
        Resolve(lock);
      }
      continue;
    }
    Resolve(lock);
    const bool hopeless = !replicas_.empty() && resolve_problem_.ok() &&
                          std::all_of(replicas_.begin(), replicas_.end(), [&](const Replica& r) {
                            return &r == excluded || r.refused || !r.listed;
                          });
    if (hopeless || Clock::now() >= give_up) return Explain(excluded);
    changed_.wait_for(lock, 10ms);
  }
  return absl::CancelledError();
}

void Replicas::Release(const Lease& lease, const CallResult& result) {
  const std::lock_guard lock(mutex_);
  Replica& replica = *lease.replica;
  --replica.leases;
  if (result.status.ok()) {
    replica.failures = 0;
  } else if (replica.connection == lease.connection) {
    Rest(replica, result.status, result.retry_after.value_or(0ms));
    if (!result.retry_after) replica.connection = nullptr;
  }
}

std::vector<Capabilities> Replicas::DescribeAll() {
  std::unique_lock lock(mutex_);
  std::vector<std::thread> probes;
  for (Replica& replica : replicas_) {
    if (!replica.listed) continue;
    probes.emplace_back([this, &replica] {
      std::unique_lock own(mutex_);
      replica.connection = nullptr;
      Probe(replica, nullptr, own);
    });
  }
  lock.unlock();
  for (std::thread& probe : probes) probe.join();
  lock.lock();
  std::vector<Capabilities> all;
  for (const Replica& replica : replicas_) {
    if (!replica.listed) continue;
    all.push_back(replica.capabilities);
    all.back().address = replica.endpoint.label;
    if (replica.connection == nullptr) all.back().problem = Reason(replica.problem, security_.tls);
  }
  return all;
}

}  // namespace sameseed::client
