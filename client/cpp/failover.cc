#include "client/cpp/failover.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/spec/tensor_spec.h"

namespace sameseed::client {
namespace {

using namespace std::chrono_literals;

// A server that says it is full is alive, and worth waiting longer for.
constexpr auto kExtraPatienceWhenFull = 12s;

// Time that a replica spent working before it failed is not time spent failing, this many times.
constexpr int kMostExcusedAttempts = 16;

// A proxy may go on choosing a frozen server until its own timeout, which is commonly a minute.
constexpr auto kExtraPatienceBehindProxy = 65s;

// Servers show life twice a second.
constexpr auto kLongestSilence = 4s;

// Such a server is silent while it works, so nothing could tell it from a frozen one.
constexpr absl::string_view kTooOld =
    "it is a server of release 1.0, which sends no progress; upgrade it to 1.1 or later";

bool TimedOut(const absl::Status& status) { return status.message() == kNoAnswer; }

// What something other than a gRPC server answered. 0 if nothing did.
int HttpStatusOf(const absl::Status& status) {
  constexpr absl::string_view kWords = "header with status: ";
  const size_t at = status.message().find(kWords);
  int code = 0;
  if (at == absl::string_view::npos ||
      !absl::SimpleAtoi(status.message().substr(at + kWords.size(), 3), &code))
    return 0;
  return code;
}

// Whether a proxy says that it could not reach a server.
bool IsFromGateway(const absl::Status& status) {
  return HttpStatusOf(status) >= 502 && HttpStatusOf(status) <= 504;
}

absl::Status WithAdvice(const absl::Status& status) {
  if (HttpStatusOf(status) == 413) {
    return absl::ResourceExhaustedError(
        "a proxy refused the request as too large (HTTP 413); raise its limit, which in nginx is "
        "client_max_body_size");
  }
  if (!absl::StrContains(status.message(), "larger than max")) return status;
  return {status.code(), absl::StrCat(status.message(), "; a long literal needs a server with a ",
                                      "larger --max-message-size")};
}

bool WorthRetrying(const CallResult& result) {
  if (result.from_receiver || absl::IsInvalidArgument(result.status) ||
      HttpStatusOf(result.status) == 413)
    return false;
  return !absl::IsResourceExhausted(result.status) || result.retry_after.has_value();
}

constexpr auto kGraceForUntried = 8s;

// A name with one address of each family, such as localhost, is one machine. Otherwise each
// address of the first family is a replica.
std::vector<Endpoint> EndpointsOf(const HostPort& name, const std::vector<HostPort>& addresses) {
  if (!name.path.empty())
    return {{name.ToString(), name.ToString(), name.host, true, name.host, name}};
  const HostPort& first = addresses.front();
  const HostPort& last = addresses.back();
  if (addresses.size() == 2 && first.is_ipv6() != last.is_ipv6()) {
    return {{name.ToString(),
             absl::StrCat("ipv6:[::ffff:", first.host, "]:", first.port, ",", last.ToString()),
             name.ToString(), first.IsLoopback() && last.IsLoopback(), name.host, first}};
  }
  std::vector<Endpoint> endpoints;
  for (const HostPort& address : addresses) {
    if (address.is_ipv6() != first.is_ipv6()) break;
    endpoints.push_back({addresses.size() == 1 ? name.ToString() : address.ToString(),
                         (address.is_ipv6() ? "ipv6:" : "ipv4:") + address.ToString(),
                         name.ToString(), address.IsLoopback(), name.host, address});
  }
  return endpoints;
}

// gRPC's messages for a failed connection bury the reason at the end.
std::string Reason(const absl::Status& status) {
  if (const int http = HttpStatusOf(status); http != 0) {
    return absl::StrCat("a proxy answered with HTTP ", http,
                        IsFromGateway(status) ? ": it could not reach a server" : "");
  }
  if (absl::StrContains(status.message(), "RST_STREAM with error code 0")) {
    return "it ended the call without an answer, as a proxy does when a request is over its size "
           "limit; in nginx that is client_max_body_size";
  }
  std::string reason(status.message());
  if (absl::StartsWith(reason, "failed to connect")) reason.erase(0, reason.rfind(": ") + 2);
  return reason;
}

}  // namespace

std::optional<std::chrono::milliseconds> ParseRetryAfter(absl::string_view trailer) {
  int64_t ms = 0;
  if (!absl::SimpleAtoi(trailer, &ms)) return std::nullopt;
  return std::chrono::milliseconds(std::clamp<int64_t>(ms, 0, 5000));
}

absl::Span<const std::pair<const char*, int>> ChannelSettings() {
  static constexpr std::pair<const char*, int> kSettings[] = {
      {"grpc.enable_http_proxy", 0},  // http_proxy would apply even to loopback.
      // Retrying and backing off are done here, with knowledge of the other replicas.
      {"grpc.enable_retries", 0},
      {"grpc.use_local_subchannel_pool", 1},
      // A fixed window bounds what each stream buffers; gRPC's own would grow past 100 MiB.
      {"grpc.http2.bdp_probe", 0},
      {"grpc.http2.lookahead_bytes", 4 << 20},
      {"grpc.http2.max_frame_size", 1 << 20},
      {"grpc.max_receive_message_length", 32 << 20},
  };
  return kSettings;
}

Lookup Lookup::Of(absl::Span<const HostPort> names) {
  Lookup lookup;
  for (const HostPort& name : names) {
    const absl::StatusOr<std::vector<HostPort>> addresses = name.Resolve();
    lookup.problem.Update(addresses.status());
    if (!addresses.ok()) continue;
    for (Endpoint& endpoint : EndpointsOf(name, *addresses))
      lookup.endpoints.push_back(std::move(endpoint));
  }
  return lookup;
}

absl::StatusOr<Failover::Step> Failover::Next(Attempts& attempts, Clock::time_point now) {
  if (!attempts.give_up) attempts.give_up = now + attempts.patience;
  std::optional<size_t> chosen = std::exchange(attempts.just_probed, std::nullopt);
  if (!chosen || !replicas_[*chosen].connected) {
    chosen = Choose(attempts, now);
    // Names are looked up again while things fail, since a restarted pod has a new address.
    if ((!chosen || attempts.disappointed) && LookUpIsDue(now)) {
      next_lookup_ = now + 1s;
      return Step{Step::kLookUp};
    }
    // Patience is for failures, so even none at all allows a first call.
    const bool untried =
        chosen &&
        (replicas_[*chosen].connected ? !attempts.failing_since : replicas_[*chosen].failures == 0);
    if (now >= *attempts.give_up + ExtraPatience(attempts, untried) ||
        (!chosen && IsHopeless(attempts))) {
      return Explain(attempts);
    }
  }
  if (!chosen) return Step{Step::kWait, 0, 10ms};
  Replica& replica = replicas_[*chosen];
  if (!replica.connected) return ProbeNow(*chosen, now).value_or(Step{Step::kWait});
  ++replica.calls;
  // A slow link or a crowded machine looks like silence too, so patience grows.
  const auto silence = kLongestSilence * std::min(1 + attempts.timeouts / 3, 4);
  return Step{Step::kCall, *chosen, silence, now, replica.connections};
}

Clock::duration Failover::ExtraPatience(const Attempts& attempts, bool untried) const {
  const auto hides_frozen = [&](const Replica& r) {
    return r.listed && r.proxy &&
           (TimedOut(r.problem) || (IsFromGateway(r.problem) && attempts.timeouts > 0));
  };
  if (attempts.patience > 0s && std::ranges::any_of(replicas_, hides_frozen))
    return kExtraPatienceBehindProxy;
  return untried ? kGraceForUntried : 0s;
}

std::optional<size_t> Failover::Choose(const Attempts& attempts, Clock::time_point now) {
  std::optional<size_t> best;
  std::tuple<bool, int, bool, uint32_t> best_rank;
  for (size_t i = 0; i < replicas_.size(); ++i) {
    const Replica& replica = replicas_[i];
    if (i == attempts.excluded || !replica.listed || replica.refused || replica.probing ||
        replica.rests_until > now) {
      continue;
    }
    // Ties are broken at random, or a thousand ranks would all start on the first replica.
    const decltype(best_rank) rank = {attempts.disappointed && !replica.connected, replica.calls,
                                      replica.failures > 0, random_()};
    if (best && rank >= best_rank) continue;
    best = i;
    best_rank = rank;
  }
  return best;
}

std::optional<Failover::Step> Failover::ProbeNow(size_t number, Clock::time_point now) {
  Replica& replica = replicas_[number];
  replica.connected = false;
  if (has_token_ && !tls_ && !replica.endpoint.loopback) {
    replica.refused = true;
    replica.problem = BadInput("a token is never sent beyond loopback without TLS; add --tls-ca");
    return std::nullopt;
  }
  replica.probing = true;
  return Step{Step::kProbe, number, replica.failures == 0 ? 2s : 4s, now};
}

void Failover::LookedUp(Lookup lookup, Clock::time_point now) {
  next_lookup_ = now + 1s;
  lookup_problem_ = lookup.problem;
  for (Replica& replica : replicas_) replica.listed &= !lookup.problem.ok();
  for (Endpoint& endpoint : lookup.endpoints) {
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

void Failover::Probed(Attempts& attempts, const Step& step, const CallResult& result,
                      absl::string_view version, absl::Span<const uint32_t> formats, bool abandoned,
                      Clock::time_point now) {
  absl::Status status = result.status;
  if (status.ok() && absl::StartsWith(version, "1.0.")) status = absl::UnimplementedError(kTooOld);
  if (status.ok() && std::count(formats.begin(), formats.end(), format::kVersion) == 0) {
    status = absl::UnimplementedError(absl::StrCat("it does not serve format ", format::kVersion));
  }
  Replica& replica = replicas_[step.replica];
  replica.probing = false;
  replica.refused = absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status) ||
                    absl::IsUnimplemented(status);
  replica.connected = status.ok();
  replica.proxy |= TimedOut(status) && result.link_is_up;
  if (status.ok()) {
    ++replica.connections;
    attempts.just_probed = step.replica;
  } else if (!abandoned) {
    attempts.disappointed = true;
    Rest(replica, status, now);
  }
}

absl::StatusOr<bool> Failover::Called(Attempts& attempts, const Step& step,
                                      const CallResult& result, bool gained,
                                      Clock::time_point now) {
  Replica& replica = replicas_[step.replica];
  --replica.calls;
  if (result.status.ok() || !WorthRetrying(result)) {
    replica.failures = 0;
    if (result.status.ok()) return false;
    const bool ours = result.from_receiver && !absl::IsDataLoss(result.status);
    return ours ? result.status : At(replica.endpoint.label, WithAdvice(result.status));
  }
  // Of several calls that one connection has failed, only the first counts against the replica.
  if (replica.connected && replica.connections == step.connection) {
    const bool unheard = TimedOut(result.status) && !result.acknowledged;
    replica.proxy |= unheard && replica.failures > 0;
    Rest(replica, result.status, now + result.retry_after.value_or(0ms));
    // A probe through a proxy proves nothing, and in a round of two it would take the good server's
    // turn every time. So only every fourth failure there gets a new connection.
    replica.connected = result.retry_after || (replica.proxy && replica.failures % 4 != 0);
  }
  attempts.timeouts += static_cast<int>(TimedOut(result.status));
  if (!attempts.failing_since || gained) {
    attempts.failing_since = now;
  } else if (result.acknowledged && !result.retry_after &&
             attempts.excused++ < kMostExcusedAttempts) {
    *attempts.failing_since += now - step.started;
  }
  attempts.give_up = *attempts.failing_since + attempts.patience +
                     (result.retry_after ? kExtraPatienceWhenFull : 0s);
  attempts.disappointed = false;
  return true;
}

void Failover::Rest(Replica& replica, const absl::Status& why, Clock::time_point from) {
  replica.problem = why;
  replica.proxy |= IsFromGateway(why);
  const std::chrono::milliseconds backoff =
      std::min(40ms * (1 << std::min(replica.failures++, 6)), 1000ms);
  const double jitter = std::uniform_real_distribution(0.5, 1.5)(random_);
  replica.rests_until = from + std::chrono::duration_cast<Clock::duration>(backoff * jitter);
}

size_t Failover::usable() const {
  return std::count_if(replicas_.begin(), replicas_.end(),
                       [](const Replica& r) { return r.listed && !r.refused; });
}

bool Failover::IsHopeless(const Attempts& attempts) const {
  for (size_t i = 0; i < replicas_.size(); ++i) {
    if (i != attempts.excluded && replicas_[i].listed && !replicas_[i].refused) return false;
  }
  return !replicas_.empty() && lookup_problem_.ok();
}

std::string Failover::ProblemOf(size_t replica) const { return Reason(replicas_[replica].problem); }

absl::Status Failover::Explain(const Attempts& attempts) const {
  std::vector<std::string> reasons;
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  for (size_t i = 0; i < replicas_.size(); ++i) {
    const Replica& replica = replicas_[i];
    if (i == attempts.excluded || !replica.listed) continue;
    const std::string reason = ProblemOf(i);
    reasons.push_back(
        absl::StrCat(replica.endpoint.label, ": ", reason.empty() ? "no answer" : reason));
    if (replica.refused || absl::IsResourceExhausted(replica.problem) ||
        absl::IsDataLoss(replica.problem)) {
      code = replica.problem.code();
    }
  }
  if (!lookup_problem_.ok()) reasons.emplace_back(lookup_problem_.message());
  if (reasons.empty() && attempts.excluded)
    return BadInput("confirming on a second replica needs two replicas");
  return {code, absl::StrCat(attempts.excluded ? "no second replica could confirm the checksum: "
                                               : "no server could be used: ",
                             absl::StrJoin(reasons, "; "))};
}

}  // namespace sameseed::client
