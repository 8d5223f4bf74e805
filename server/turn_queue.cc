#include "server/turn_queue.h"

namespace sameseed::server {

TurnQueue::TurnQueue(int threads) {
  threads_.reserve(threads);
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

TurnQueue::~TurnQueue() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.SignalAll();
  for (std::thread& thread : threads_) thread.join();
}

void TurnQueue::PushFirst(Turn turn) {
  MutexLock lock(mutex_);
  first_turns_.push_back(std::move(turn));
  lock.Unlock();
  wake_.Signal();
}

void TurnQueue::PushNext(Turn turn) {
  MutexLock lock(mutex_);
  next_turns_.push_back(std::move(turn));
  lock.Unlock();
  wake_.Signal();
}

void TurnQueue::Work() {
  while (true) {
    MutexLock lock(mutex_);
    while (!stopping_ && first_turns_.empty() && next_turns_.empty()) lock.Wait(wake_);
    if (first_turns_.empty() && next_turns_.empty()) return;
    took_first_ = next_turns_.empty() || (!first_turns_.empty() && !took_first_);
    std::deque<Turn>& line = took_first_ ? first_turns_ : next_turns_;
    const Turn turn = std::move(line.front());
    line.pop_front();
    lock.Unlock();
    turn();
    // With every core busy, gRPC's threads would otherwise wait out whole time slices.
    std::this_thread::yield();
  }
}

}  // namespace sameseed::server
