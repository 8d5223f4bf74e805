// The retry policy, on a clock that the test moves.
#include "client/cpp/failover.h"

#include <gmock/gmock.h>

#include <functional>

namespace sameseed::client {
namespace {

using namespace std::chrono_literals;
using Step = Failover::Step;
using testing::HasSubstr;

class Policy : public testing::Test {
 protected:
  // Follows the policy until a call succeeds or it gives up. Replicas are named "0", "1"...
  absl::Status Run(size_t replicas, const std::function<absl::Status(size_t)>& probe,
                   const std::function<CallResult(size_t)>& call, bool gains = false) {
    Failover::Attempts attempts = {patience_};
    while (true) {
      const absl::StatusOr<Step> step = failover_.Next(attempts, now_);
      if (!step.ok()) return step.status();
      if (step->kind == Step::kWait) now_ += step->time;
      if (step->kind == Step::kLookUp) {
        Lookup lookup;
        for (size_t i = 0; i < replicas; ++i)
          lookup.endpoints.push_back({std::to_string(i), std::to_string(i), "", i == 0});
        failover_.LookedUp(lookup, now_);
      }
      if (step->kind == Step::kProbe)
        failover_.Probed(attempts, *step, {probe(step->replica)}, "1.2.0", {1}, false, now_);
      if (step->kind != Step::kCall) continue;
      ++calls_;
      const CallResult result = call(step->replica);
      const absl::StatusOr<bool> again = failover_.Called(attempts, *step, result, gains, now_);
      if (!again.ok() || !*again) return again.status();
    }
  }

  static absl::Status Up(size_t /*replica*/) { return absl::OkStatus(); }
  static CallResult Works(size_t /*replica*/) { return {}; }
  auto elapsed() const { return now_ - Clock::time_point(1h); }

  Failover failover_{/*tls=*/false, /*has_token=*/false};
  std::chrono::milliseconds patience_ = 8s;
  Clock::time_point now_{1h};
  int calls_ = 0;
};

TEST_F(Policy, NeedsNoPatienceForAReplicaThatWorks) {
  patience_ = 0s;
  for (int request = 0; request < 3; ++request) EXPECT_TRUE(Run(1, Up, Works).ok());
}

TEST_F(Policy, FindsTheOneReplicaThatWorksWithoutWaiting) {
  EXPECT_EQ(
      Run(
          9, [](size_t i) { return i == 4 ? absl::OkStatus() : absl::UnavailableError("down"); },
          Works),
      absl::OkStatus());
  EXPECT_EQ(elapsed(), 0s);
}

TEST_F(Policy, GivesUpAfterItsPatienceAndSaysWhyForEach) {
  const absl::Status status = Run(
      2, [](size_t) { return absl::UnavailableError("down"); }, Works);
  EXPECT_EQ(status, absl::UnavailableError("no server could be used: 0: down; 1: down"));
  EXPECT_TRUE(elapsed() >= 8s && elapsed() < 9s);
}

TEST_F(Policy, DoesNotWaitForWhatWaitingCannotCure) {
  EXPECT_TRUE(absl::IsUnauthenticated(Run(
      2, [](size_t) { return absl::UnauthenticatedError("token"); }, Works)));
  failover_ = Failover(false, false);
  EXPECT_EQ(Run(1, Up, [](size_t) { return CallResult{absl::InvalidArgumentError("bad")}; }),
            absl::InvalidArgumentError("0: bad"));
  EXPECT_EQ(elapsed(), 0s);
}

TEST_F(Policy, WaitsLongerForAServerThatSaysItIsFull) {
  const auto full = [](size_t) {
    return CallResult{absl::ResourceExhaustedError("full"), false, 250ms};
  };
  EXPECT_TRUE(absl::IsResourceExhausted(Run(1, Up, full)));
  EXPECT_GE(elapsed(), 20s);
  EXPECT_LT(calls_, 20s / 250ms);
}

TEST_F(Policy, GoesOnForAsLongAsSomethingIsGained) {
  const auto flaky = [&](size_t) {
    return CallResult{calls_ < 100 ? absl::UnavailableError("cut") : absl::OkStatus()};
  };
  EXPECT_EQ(Run(1, Up, flaky, /*gains=*/true), absl::OkStatus());
  EXPECT_GT(elapsed(), 30s);
}

TEST_F(Policy, ExcusesTimeThatAReplicaSpentWorking) {
  const auto dies = [&](size_t) {
    now_ += 1min;
    return CallResult{calls_ < 5 ? absl::UnavailableError("died") : absl::OkStatus(), false,
                      std::nullopt, true};
  };
  EXPECT_EQ(Run(2, Up, dies), absl::OkStatus());
}

TEST_F(Policy, LeavesAFrozenServerBehindAProxyThatTakesTurns) {
  for (int turn : {0, 1}) {
    failover_ = Failover(false, false);
    const Clock::time_point start = now_;
    const auto answer = [&](size_t) {
      if (++turn % 2 == 0) return absl::OkStatus();
      now_ += 4s;
      return absl::UnavailableError(kNoAnswer);
    };
    EXPECT_EQ(Run(1, answer, [&](size_t i) { return CallResult{answer(i)}; }), absl::OkStatus());
    EXPECT_LT(now_ - start, 15s);
  }
}

absl::Status Http503() { return absl::UnavailableError("Received http2 header with status: 503"); }

TEST_F(Policy, LeavesADeadServerBehindAProxyThatTakesTurns) {
  int turn = 0;
  const auto answer = [&](size_t) { return ++turn % 2 == 1 ? absl::OkStatus() : Http503(); };
  EXPECT_EQ(Run(1, answer, [&](size_t i) { return CallResult{answer(i)}; }), absl::OkStatus());
}

TEST_F(Policy, OutlastsAProxyThatReportsItsFrozenServerAsDown) {
  const auto call = [&](size_t) {
    if (calls_ > 1) return CallResult{elapsed() < 30s ? Http503() : absl::OkStatus()};
    now_ += 4s;
    return CallResult{absl::UnavailableError(kNoAnswer)};
  };
  EXPECT_EQ(Run(1, Up, call), absl::OkStatus());
}

TEST_F(Policy, GivesUpInTimeOnAProxyWhoseServersAreAllDown) {
  EXPECT_THAT(Run(1, Up, [](size_t) { return CallResult{Http503()}; }).ToString(),
              HasSubstr("could not reach a server"));
  EXPECT_LT(elapsed(), 10s);
}

TEST_F(Policy, OutlastsAProxyThatChoosesAFrozenServerForAMinute) {
  const auto call = [&](size_t) {
    now_ += 4s;
    return CallResult{elapsed() < 62s ? absl::UnavailableError(kNoAnswer) : absl::OkStatus()};
  };
  EXPECT_EQ(Run(1, Up, call), absl::OkStatus());
}

TEST_F(Policy, NeverSendsATokenInTheClearBeyondLoopback) {
  failover_ = Failover(/*tls=*/false, /*has_token=*/true);
  const auto probe = [](size_t replica) {
    EXPECT_EQ(replica, 0);
    return absl::UnavailableError("down");
  };
  EXPECT_THAT(Run(2, probe, Works).ToString(), HasSubstr("1: a token is never sent"));
}

}  // namespace
}  // namespace sameseed::client
