#include "core/engine/pipeline.h"

#include <tbb/parallel_pipeline.h>

#include <algorithm>
#include <atomic>

#include "core/base/arithmetic.h"
#include "core/base/mutex.h"
#include "core/base/status.h"
#include "core/engine/cursor.h"
#include "core/plan/work.h"

namespace sameseed {
namespace {

constexpr uint64_t kBufferBytes = 1 << 20;
constexpr size_t kMaxBuffers = 128;

class Pipeline {
 public:
  Pipeline(absl::Span<const Task> tasks, Dispatcher& dispatcher, ThreadTeam& team, Sink* sink,
           absl::Span<Checksum> checksums, const Progress& progress)
      : dispatcher_(dispatcher),
        team_(team),
        sink_(sink),
        checksums_(checksums),
        progress_(progress),
        total_(BytesOf(tasks)),
        in_place_(sink != nullptr && AllHaveAddresses(tasks, *sink)),
        small_(WorkOf(tasks) <= format::kChunkElements),
        cursor_(tasks, dispatcher, team,
                {.with_bytes = sink != nullptr,
                 .with_checksums = !checksums.empty(),
                 .max_bytes = kBufferBytes}) {}

  absl::Status Run() {
    if (team_.size() == 1 || small_) {
      while (!Finished()) Account(Compute(Cut()));
      return status_;
    }
    // Spare batches let the other threads go on while one is held up.
    size_t alive = 4 * static_cast<size_t>(team_.size());
    if (sink_ != nullptr && !in_place_) alive = std::min(alive, kMaxBuffers);
    const auto cut = [this](tbb::flow_control& control) {
      if (!Finished()) return Cut();
      control.stop();
      return Work();
    };
    const auto compute = [this](Work work) { return Compute(std::move(work)); };
    const auto account = [this](Work work) { Account(std::move(work)); };
    team_.Enter([&] {
      using tbb::filter_mode;
      tbb::parallel_pipeline(
          alive, tbb::make_filter<void, Work>(filter_mode::serial_in_order, cut) &
                     tbb::make_filter<Work, Work>(filter_mode::parallel, compute) &
                     tbb::make_filter<Work, void>(filter_mode::serial_in_order, account));
    });
    return status_;
  }

 private:
  struct Work {
    Batch batch;
    absl::Status status;
    std::shared_ptr<uint8_t> buffer;
  };

  static bool AllHaveAddresses(absl::Span<const Task> tasks, Sink& sink) {
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (tasks[i].bytes() > 0 && sink.Address(i) == nullptr) return false;
    }
    return true;
  }

  bool Finished() const { return stopped_ || cursor_.done(); }

  Work Cut() {
    absl::StatusOr<Batch> batch = cursor_.Next();
    if (batch.ok()) return {*std::move(batch), absl::OkStatus(), nullptr};
    stopped_ = true;
    return {{}, batch.status(), nullptr};
  }

  Work Compute(Work work) {
    if (work.batch.items.empty()) return work;
    if (sink_ != nullptr && !in_place_) {
      work.buffer = TakeBuffer();
      if (work.buffer == nullptr)
        return {{}, absl::ResourceExhaustedError("out of memory"), nullptr};
    }
    work.status = work.batch.Compute(dispatcher_, work.buffer.get(), in_place_ ? sink_ : nullptr);
    if (work.buffer != nullptr && !sink_->ordered()) Deliver(work);
    return work;
  }

  void Account(Work work) {
    if (!status_.ok()) return;
    if (work.buffer != nullptr) Deliver(work);
    status_ = work.status;
    if (status_.ok() && !checksums_.empty()) work.batch.AddTo(checksums_);
    done_ = SaturatingAdd(done_, work.batch.bytes);
    if (status_.ok() && progress_) status_ = progress_(done_, total_);
    if (!status_.ok()) stopped_ = true;
  }

  void Deliver(Work& work) {
    if (work.status.ok()) work.status = work.batch.WriteTo(*sink_, work.buffer.get());
    const MutexLock lock(mutex_);
    idle_buffers_.push_back(std::move(work.buffer));
  }

  // The most recently used buffer is the likeliest to be in this core's cache.
  std::shared_ptr<uint8_t> TakeBuffer() {
    const MutexLock lock(mutex_);
    if (idle_buffers_.empty()) return AllocateBuffer(std::min(kBufferBytes, total_));
    std::shared_ptr<uint8_t> buffer = std::move(idle_buffers_.back());
    idle_buffers_.pop_back();
    return buffer;
  }

  Dispatcher& dispatcher_;
  ThreadTeam& team_;
  Sink* const sink_;
  const absl::Span<Checksum> checksums_;
  const Progress& progress_;
  const uint64_t total_;
  const bool in_place_;
  const bool small_;  // Too little work to be worth waking a thread for.
  Cursor cursor_;
  std::atomic<bool> stopped_ = false;
  absl::Status status_;
  uint64_t done_ = 0;
  absl::Mutex mutex_;
  std::vector<std::shared_ptr<uint8_t>> idle_buffers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status RunPipeline(absl::Span<const Task> tasks, Dispatcher& dispatcher, ThreadTeam& team,
                         Sink* sink, absl::Span<Checksum> checksums, const Progress& progress) {
  return Pipeline(tasks, dispatcher, team, sink, checksums, progress).Run();
}

}  // namespace sameseed
