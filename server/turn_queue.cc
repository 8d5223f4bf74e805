#include "server/turn_queue.h"

namespace sameseed::server {

TurnQueue::TurnQueue(int threads) {
  threads_.reserve(threads);
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

TurnQueue::~TurnQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void TurnQueue::Push(std::deque<Turn>& line, Turn turn) {
  {
    const std::lock_guard lock(mutex_);
    line.push_back(std::move(turn));
  }
  wake_.notify_one();
}

void TurnQueue::Work() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return stopping_ || !first_turns_.empty() || !next_turns_.empty(); });
    if (first_turns_.empty() && next_turns_.empty()) return;
    took_first_ = next_turns_.empty() || (!first_turns_.empty() && !took_first_);
    std::deque<Turn>& line = took_first_ ? first_turns_ : next_turns_;
    const Turn turn = std::move(line.front());
    line.pop_front();
    lock.unlock();
    turn();
    // With every core busy, gRPC's threads would otherwise wait out whole time slices.
    std::this_thread::yield();
  }
}

}  // namespace sameseed::server
