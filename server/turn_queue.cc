#include "server/turn_queue.h"

#include <algorithm>
#include <utility>

namespace sameseed::server {

TurnQueue::TurnQueue(int threads) {
  const int for_long = std::clamp(threads / 4, 2, 8);
  threads_.reserve(threads + for_long);
  for (int i = 0; i < threads + for_long; ++i)
    threads_.emplace_back([this, takes_long = i >= threads] { Work(takes_long); });
}

TurnQueue::~TurnQueue() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.SignalAll();
  wake_for_long_.SignalAll();
  for (std::thread& thread : threads_) thread.join();
}

void TurnQueue::Push(std::deque<Turn> TurnQueue::*line, Turn turn, absl::CondVar& wake) {
  MutexLock lock(mutex_);
  (this->*line).push_back(std::move(turn));
  ++unfinished_;
  lock.Unlock();
  wake.Signal();
}

void TurnQueue::PushFirst(Turn turn) { Push(&TurnQueue::first_turns_, std::move(turn), wake_); }
void TurnQueue::PushNext(Turn turn) { Push(&TurnQueue::next_turns_, std::move(turn), wake_); }
void TurnQueue::PushLong(Turn turn) {
  Push(&TurnQueue::long_turns_, std::move(turn), wake_for_long_);
}

std::deque<TurnQueue::Turn>& TurnQueue::NextLine(bool takes_long) {
  if (takes_long) return long_turns_;
  return next_turns_.empty() || (!first_turns_.empty() && !took_first_) ? first_turns_
                                                                        : next_turns_;
}

void TurnQueue::Work(bool takes_long) {
  MutexLock lock(mutex_);
  while (!stopping_ || unfinished_ > 0) {
    std::deque<Turn>& line = NextLine(takes_long);
    if (line.empty()) {
      lock.Wait(takes_long ? wake_for_long_ : wake_);
      continue;
    }
    if (!takes_long) took_first_ = &line == &first_turns_;
    Turn turn = std::move(line.front());
    line.pop_front();
    lock.Unlock();
    std::exchange(turn, nullptr)();
    // With every core busy, gRPC's threads would otherwise wait out whole time slices.
    std::this_thread::yield();
    lock.Relock();
    --unfinished_;
  }
  wake_.SignalAll();
  wake_for_long_.SignalAll();
}

}  // namespace sameseed::server
