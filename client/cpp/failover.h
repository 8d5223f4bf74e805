// The retry policy of every client: which replica to try next, how long to rest it after a failure,
// and when to give up. It does no I/O and reads no clock, so C++ and Python each drive it with
// their own gRPC.
#ifndef SAMESEED_CLIENT_CPP_FAILOVER_H_
#define SAMESEED_CLIENT_CPP_FAILOVER_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/net/address.h"

namespace sameseed::client {

using Clock = std::chrono::steady_clock;

struct Endpoint {
  std::string label;      // For messages.
  std::string target;     // For gRPC, in numbers.
  std::string authority;  // The name that its certificate must bear.
  bool loopback = false;
  std::string host;  // The authority without its port.
  HostPort address;  // The target's first.
};

// The message of a call that the client gave up on, as UNAVAILABLE.
inline constexpr absl::string_view kNoAnswer = "no answer in time";

struct CallResult {
  absl::Status status;
  bool from_receiver = false;  // Whether the status is the one that `receive` returned.
  std::optional<std::chrono::milliseconds> retry_after;
  bool acknowledged = false;  // Whether the server took the request in.
  bool link_is_up = false;    // Whether the connection was open when the call ended.
};

// What the trailer "retry-after-ms" asks for, within reason. Empty if it is not a number.
std::optional<std::chrono::milliseconds> ParseRetryAfter(absl::string_view trailer);

// The gRPC channel arguments that every connection gets.
absl::Span<const std::pair<const char*, int>> ChannelSettings();

struct Lookup {
  // Asks the system's resolver, which may take a while.
  static Lookup Of(absl::Span<const HostPort> names);

  std::vector<Endpoint> endpoints;
  absl::Status problem;  // Of a name that did not resolve.
};

// A replica is probed with GetCapabilities before its first use and after any failure. Replicas are
// numbered from 0, and keep their numbers. Not thread-safe.
class Failover {
 public:
  // The progress of one thing that is wanted from some replica, over as many calls as it takes.
  struct Attempts {
    // How long to wait for a replica that works, counted from the last attempt that gained
    // anything.
    Clock::duration patience;
    std::optional<size_t> excluded;

    std::optional<Clock::time_point> give_up;
    std::optional<Clock::time_point> failing_since;
    std::optional<size_t> just_probed;
    bool disappointed =
        false;  // After one failed probe, a busy replica is better than an idle one.
    int excused = 0;
    int timeouts = 0;
  };

  // What to do next. Each but kWait must be answered by the method of the same name.
  struct Step {
    enum Kind : uint8_t { kLookUp, kProbe, kCall, kWait };

    Kind kind = kWait;
    size_t replica = 0;  // To probe over a new connection, or to call over the one that was probed.
    // To wait, or to allow for a probe, or for a call's headers and each of its messages.
    std::chrono::milliseconds time{0};
    Clock::time_point started;
    uint64_t connection = 0;  // How many the replica has had.
  };

  Failover(bool tls, bool has_token) : tls_(tls), has_token_(has_token) {}

  // An error means that trying more cannot help, or has gone on for too long.
  absl::StatusOr<Step> Next(Attempts& attempts, Clock::time_point now);

  void LookedUp(Lookup lookup, Clock::time_point now);

  // `version` and `formats` are from the replica's answer. A probe that was `abandoned` is not held
  // against the replica.
  void Probed(Attempts& attempts, const Step& step, const CallResult& result,
              absl::string_view version, absl::Span<const uint32_t> formats, bool abandoned,
              Clock::time_point now);

  // Returns whether to try again, or else the error to report. `gained` says whether anything
  // arrived that a further call need not ask for.
  absl::StatusOr<bool> Called(Attempts& attempts, const Step& step, const CallResult& result,
                              bool gained, Clock::time_point now);

  // How many replicas there are, and how many of those are worth trying.
  size_t size() const { return replicas_.size(); }
  size_t usable() const;
  bool LookUpIsDue(Clock::time_point now) const { return now >= next_lookup_; }

  const Endpoint& endpoint(size_t replica) const { return replicas_[replica].endpoint; }
  bool listed(size_t replica) const { return replicas_[replica].listed; }
  bool connected(size_t replica) const { return replicas_[replica].connected; }

  // Why a replica last failed, with advice where gRPC's words are obscure.
  std::string ProblemOf(size_t replica) const;

  // A step that probes a replica out of turn. Empty if it must not be contacted.
  std::optional<Step> ProbeNow(size_t replica, Clock::time_point now);

 private:
  struct Replica {
    Endpoint endpoint;
    bool connected = false;  // Whether it has answered a probe, and not failed since.
    uint64_t connections = 0;
    int calls = 0;     // Under way.
    int failures = 0;  // In a row.
    bool probing = false;
    bool listed = true;    // Whether its name still resolves to it.
    bool refused = false;  // For a reason that waiting will not cure.
    // Whether it has acted as a proxy does when one of its servers is frozen or down. It has both
    // answered and kept silent on a new connection, or it has answered with a gateway's error.
    bool proxy = false;
    Clock::time_point rests_until;
    absl::Status problem;
  };

  std::optional<size_t> Choose(const Attempts& attempts, Clock::time_point now);
  void Rest(Replica& replica, const absl::Status& why, Clock::time_point from);
  Clock::duration ExtraPatience(const Attempts& attempts, bool untried) const;
  bool IsHopeless(const Attempts& attempts) const;
  absl::Status Explain(const Attempts& attempts) const;

  bool tls_;
  bool has_token_;
  std::vector<Replica> replicas_;
  Clock::time_point next_lookup_;
  absl::Status lookup_problem_;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_FAILOVER_H_
