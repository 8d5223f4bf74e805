// Takes tasks through the turn queue, a batch a turn, with flow control.
#ifndef SAMESEED_SERVER_BATCH_RUN_H_
#define SAMESEED_SERVER_BATCH_RUN_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "core/base/mutex.h"
#include "core/engine/cursor.h"
#include "core/engine/engine.h"
#include "server/buffer_pool.h"
#include "server/turn_queue.h"

namespace sameseed::server {

inline absl::Status OutOfMemory() {
  return absl::ResourceExhaustedError("the server ran out of memory");
}

// What all requests share.
struct Resources {
  Engine& engine;
  TurnQueue& turns;
  BufferPool& buffers;
};

// Thread-safe. It keeps itself alive until it has ended.
class BatchRun : public std::enable_shared_from_this<BatchRun> {
 public:
  struct Options {
    bool with_bytes = false;
    uint64_t skipped_elements = 0;

    // If set, is given the bytes as soon as they are made, and no checksums are made.
    Sink* sink = nullptr;

    // Is given each batch in order, under the run's lock. Returning true keeps the batch's place
    // until Release, and so holds back later ones.
    std::function<bool(const Batch&, std::shared_ptr<uint8_t> bytes)> on_batch;

    // Called once, with no lock held, when no turn is left that could touch the tasks.
    std::function<void(const absl::Status&)> on_end;
  };

  BatchRun(const Resources& resources, absl::Span<const Task> tasks, Options options);
  ~BatchRun();

  // Takes the first turn on this thread.
  void Start();

  void Release();
  void Stop(const absl::Status& why);

 private:
  struct Made {
    Batch batch;
    absl::Status status;
    std::shared_ptr<uint8_t> bytes;
  };

  void Turn();
  Made Cut();
  void Make(Made& made);
  void FreePlace() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ScheduleTurn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Schedules the next turn. If the run is over instead, returns what to call without the lock.
  std::function<void()> Settle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Resources resources_;
  Options options_;
  const uint64_t window_;
  Cursor cursor_;  // Used without the lock by the one turn that is cutting.

  absl::Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  bool cutting_ ABSL_GUARDED_BY(mutex_) =
      true;  // A turn is waiting or at the cursor. The first is Start's.
  bool exhausted_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t making_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t places_ ABSL_GUARDED_BY(mutex_) =
      1;  // Batches between their turn's scheduling and their release.
  uint64_t borrowed_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t next_to_cut_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t next_to_deliver_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Made> made_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_BATCH_RUN_H_
