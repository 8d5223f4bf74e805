// Shares the server's threads fairly among requests.
#ifndef SAMESEED_SERVER_TURN_QUEUE_H_
#define SAMESEED_SERVER_TURN_QUEUE_H_

#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "core/base/mutex.h"

namespace sameseed::server {

// A turn is about one chunk's work, and a request has at most one turn waiting, so requests go
// round in a circle whatever their size. oneTBB's own queue promises no order. Thread-safe.
class TurnQueue {
 public:
  using Turn = std::function<void()>;

  explicit TurnQueue(int threads);

  // Runs every turn that is waiting, and any that those add.
  ~TurnQueue();

  // A request's first turn goes in a line of its own, which gets every other go. A small request
  // then needs no more, and neither line can starve the other.
  void PushFirst(Turn turn);
  void PushNext(Turn turn);

  // For a step that cannot be divided, such as planning a large request. These have threads of
  // their own, which the system interrupts for the others.
  void PushLong(Turn turn);

 private:
  void Push(std::deque<Turn> TurnQueue::*line, Turn turn, absl::CondVar& wake);
  std::deque<Turn>& NextLine(bool takes_long) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work(bool takes_long);

  absl::Mutex mutex_;
  absl::CondVar wake_;
  absl::CondVar wake_for_long_;
  std::deque<Turn> long_turns_ ABSL_GUARDED_BY(mutex_);
  uint64_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;  // Turns that are waiting or running.
  std::deque<Turn> first_turns_ ABSL_GUARDED_BY(mutex_);
  std::deque<Turn> next_turns_ ABSL_GUARDED_BY(mutex_);
  bool took_first_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_TURN_QUEUE_H_
