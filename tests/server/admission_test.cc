// Which requests run, wait or are turned away.
#include "server/admission.h"

#include <gmock/gmock.h>

#include <map>

namespace sameseed::server {
namespace {

using Decision = Admission::Decision;

TEST(Admission, QueuesInOrderThenTurnsAwayButLetsSmallRequestsPass) {
  Admission admission({.memory = 800, .active = 3, .queued = 2});
  std::string admitted;
  std::map<char, std::shared_ptr<Admission::Ticket>> tickets;
  const auto ask = [&](char name, uint64_t memory, bool small = false) {
    tickets[name] = admission.Arrive(1);
    return admission.Request(*tickets[name], memory, small, [&, name] { admitted += name; });
  };
  EXPECT_EQ(ask('a', 500), Decision::kRun);
  EXPECT_EQ(ask('b', 500), Decision::kWait);
  EXPECT_EQ(ask('c', 10), Decision::kWait);
  EXPECT_EQ(ask('d', 10), Decision::kFull);
  EXPECT_EQ(ask('e', 601), Decision::kTooLarge);
  EXPECT_EQ(ask('f', 150, true), Decision::kRun);
  EXPECT_EQ(admission.Arrive(101), nullptr);
  tickets.erase('f');
  EXPECT_EQ(admitted, "");
  tickets.erase('a');
  EXPECT_EQ(admitted, "bc");
  tickets.clear();
  EXPECT_EQ(admission.load().memory + admission.load().active + admission.load().queued, 0);
}

TEST(Admission, AWaiterThatLeavesLetsThoseBehindItIn) {
  Admission admission({.memory = 800, .active = 3, .queued = 9});
  const auto running = admission.Arrive(1);
  auto blocker = admission.Arrive(1);
  const auto behind = admission.Arrive(1);
  bool admitted = false;
  ASSERT_EQ(admission.Request(*running, 500, false, nullptr), Decision::kRun);
  ASSERT_EQ(admission.Request(*blocker, 500, false, [] { FAIL(); }), Decision::kWait);
  ASSERT_EQ(admission.Request(*behind, 50, false, [&] { admitted = true; }), Decision::kWait);
  blocker = nullptr;
  EXPECT_TRUE(admitted);
  EXPECT_EQ(admission.load().memory, 550);
}

}  // namespace
}  // namespace sameseed::server
