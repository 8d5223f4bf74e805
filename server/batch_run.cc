#include "server/batch_run.h"

#include <new>

namespace sameseed::server {
namespace {

absl::Status OutOfMemory() { return absl::ResourceExhaustedError("the server ran out of memory"); }

}  // namespace

BatchRun::BatchRun(const Workshop& workshop, absl::Span<const Task> tasks, Options options)
    : workshop_(workshop),
      options_(std::move(options)),
      window_(workshop.engine.team().size() + 2),
      cursor_(tasks, workshop.engine.dispatcher(), workshop.engine.team(),
              {.with_bytes = options_.with_bytes,
               .max_bytes = BufferPool::kBufferBytes,
               .skipped_elements = options_.skipped_elements}) {}

BatchRun::~BatchRun() {
  for (; borrowed_ > 0; --borrowed_) workshop_.buffers.Return();
}

void BatchRun::Start() { Turn(); }

void BatchRun::Release() {
  std::unique_lock lock(mutex_);
  FreePlace();
  Settle(std::move(lock));
}

void BatchRun::Stop(const absl::Status& why) {
  std::unique_lock lock(mutex_);
  status_.Update(why);
  Settle(std::move(lock));
}

void BatchRun::Turn() {
  std::unique_lock lock(mutex_);
  if (!status_.ok()) {
    cutting_ = false;
    return Settle(std::move(lock));
  }
  const uint64_t number = next_to_cut_++;
  lock.unlock();
  Made made = Cut();

  lock.lock();
  exhausted_ = !made.status.ok() || cursor_.done();
  cutting_ = false;
  ++making_;
  ScheduleTurn();  // So that another thread can cut the next batch while this one is made.
  lock.unlock();
  Make(made);

  lock.lock();
  --making_;
  made_.emplace(number, std::move(made));
  while (status_.ok() && made_.contains(next_to_deliver_)) {
    Made next = std::move(made_.extract(next_to_deliver_++).mapped());
    status_ = next.status;
    if (!status_.ok() || !options_.on_batch(next.batch, std::move(next.bytes))) FreePlace();
  }
  Settle(std::move(lock));
}

BatchRun::Made BatchRun::Cut() try {
  absl::StatusOr<Batch> batch = cursor_.Next();
  if (!batch.ok()) return {{}, batch.status(), nullptr};
  return {*std::move(batch), absl::OkStatus(), nullptr};
} catch (const std::bad_alloc&) {
  return {{}, OutOfMemory(), nullptr};
}

void BatchRun::Make(Made& made) try {
  if (made.batch.items.empty()) return;
  if (made.batch.with_bytes) {
    made.bytes = workshop_.buffers.Take(made.batch.bytes);
    if (made.bytes == nullptr) throw std::bad_alloc();
  }
  made.status = made.batch.Compute(workshop_.engine.dispatcher(), made.bytes.get(), nullptr,
                                   options_.sink == nullptr);
  if (made.status.ok() && options_.sink != nullptr) {
    made.status = made.batch.WriteTo(*options_.sink, made.bytes.get());
  }
} catch (const std::bad_alloc&) {
  made.status = OutOfMemory();
}

void BatchRun::FreePlace() {
  --places_;
  if (borrowed_ == 0) return;
  --borrowed_;
  workshop_.buffers.Return();
}

void BatchRun::ScheduleTurn() {
  if (cutting_ || exhausted_ || !status_.ok() || places_ == window_) return;
  if (places_ > 0 && options_.with_bytes) {
    if (!workshop_.buffers.TryBorrow()) return;
    ++borrowed_;
  }
  ++places_;
  cutting_ = true;
  workshop_.turns.PushNext([self = shared_from_this()] { self->Turn(); });
}

// Schedules the next turn, or ends the run if that is due.
void BatchRun::Settle(std::unique_lock<std::mutex> lock) {
  ScheduleTurn();
  if (cutting_ || making_ > 0 || (status_.ok() && !exhausted_) || !options_.on_end) return;
  const auto on_end = std::exchange(options_.on_end, nullptr);
  const auto on_batch = std::exchange(options_.on_batch, nullptr);  // Destroyed without the lock.
  const absl::Status status = status_;
  made_.clear();
  lock.unlock();
  on_end(status);
}

}  // namespace sameseed::server
