#include "server/batch_run.h"

#include <new>

namespace sameseed::server {

BatchRun::BatchRun(const Resources& resources, absl::Span<const Task> tasks, Options options)
    : resources_(resources),
      options_(std::move(options)),
      window_(resources.engine.team().size() + 2),
      cursor_(tasks, resources.engine.dispatcher(), resources.engine.team(),
              {.with_bytes = options_.with_bytes,
               .with_checksums = options_.sink == nullptr,
               .max_bytes = BufferPool::kBufferBytes,
               .skipped_elements = options_.skipped_elements}) {}

BatchRun::~BatchRun() {
  for (; borrowed_ > 0; --borrowed_) resources_.buffers.Return();
}

void BatchRun::Start() { Turn(); }

void BatchRun::Release() {
  MutexLock lock(mutex_);
  FreePlace();
  const std::function<void()> end = Settle();
  lock.Unlock();
  end();
}

void BatchRun::Stop(const absl::Status& why) {
  MutexLock lock(mutex_);
  status_.Update(why);
  const std::function<void()> end = Settle();
  lock.Unlock();
  end();
}

void BatchRun::Turn() {
  MutexLock lock(mutex_);
  if (!status_.ok()) {
    cutting_ = false;
    const std::function<void()> end = Settle();
    lock.Unlock();
    return end();
  }
  const uint64_t number = next_to_cut_++;
  lock.Unlock();
  Made made = Cut();

  lock.Relock();
  exhausted_ = !made.status.ok() || cursor_.done();
  cutting_ = false;
  ++making_;
  ScheduleTurn();  // So that another thread can cut the next batch while this one is made.
  lock.Unlock();
  Make(made);

  lock.Relock();
  --making_;
  made_.emplace(number, std::move(made));
  while (status_.ok() && made_.contains(next_to_deliver_)) {
    Made next = std::move(made_.extract(next_to_deliver_++).mapped());
    status_ = next.status;
    if (!status_.ok() || !options_.on_batch(next.batch, std::move(next.bytes))) FreePlace();
  }
  const std::function<void()> end = Settle();
  lock.Unlock();
  end();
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
    made.bytes = resources_.buffers.Take(made.batch.bytes);
    if (made.bytes == nullptr) throw std::bad_alloc();
  }
  made.status = made.batch.Compute(resources_.engine.dispatcher(), made.bytes.get(), nullptr);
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
  resources_.buffers.Return();
}

void BatchRun::ScheduleTurn() {
  if (cutting_ || exhausted_ || !status_.ok() || places_ == window_) return;
  if (places_ > 0 && options_.with_bytes) {
    if (!resources_.buffers.TryBorrow()) return;
    ++borrowed_;
  }
  ++places_;
  cutting_ = true;
  resources_.turns.PushNext([self = shared_from_this()] { self->Turn(); });
}

std::function<void()> BatchRun::Settle() {
  ScheduleTurn();
  if (cutting_ || making_ > 0 || (status_.ok() && !exhausted_) || !options_.on_end) return [] {};
  made_.clear();
  // on_batch goes along only so that it too is destroyed without the lock.
  return
      [on_end = std::exchange(options_.on_end, nullptr),
       on_batch = std::exchange(options_.on_batch, nullptr), status = status_] { on_end(status); };
}

}  // namespace sameseed::server
