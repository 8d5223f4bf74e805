// The order that requests take turns in.
#include "server/turn_queue.h"

#include <gmock/gmock.h>

#include <future>

namespace sameseed::server {
namespace {

TEST(TurnQueue, AlternatesBetweenNewAndOldRequests) {
  std::string order;
  {
    std::promise<void> go;
    TurnQueue turns(1);
    turns.PushFirst([&, ready = go.get_future().share()] { ready.wait(); });
    for (const char c : {'a', 'b', 'c'}) turns.PushNext([&, c] { order += c; });
    for (const char c : {'1', '2'}) turns.PushFirst([&, c] { order += c; });
    go.set_value();
  }
  EXPECT_EQ(order, "a1b2c");
}

TEST(TurnQueue, RunsTurnsThatOthersAddWhileItStops) {
  std::atomic<int> turns_taken = 0;
  std::function<void()> again;
  {
    TurnQueue turns(3);
    again = [&] {
      if (++turns_taken < 1000) turns.PushNext(again);
    };
    turns.PushFirst(again);
  }
  EXPECT_EQ(turns_taken, 1000);
}

}  // namespace
}  // namespace sameseed::server
