#include "server/job.h"

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/response.h"

namespace sameseed::server {
namespace {

using wire::Method;

// A plan, its tasks and its part of the response.
constexpr uint64_t kBytesForEachOutput = 1024;

absl::Status Full() {
  return absl::ResourceExhaustedError("the server is full; try again shortly");
}

}  // namespace

Job::Job(const Context& context, Method method, std::string request, Listener listener)
    : context_(context),
      method_(method),
      bytes_(std::move(request)),
      listener_(std::move(listener)) {}

void Job::Start() {
  ticket_ = context_.admission.Arrive(bytes_.size());
  if (ticket_ == nullptr) return End(Full(), true);
  context_.resources.turns.PushFirst([self = shared_from_this()] { self->Admit(); });
}

absl::Status Job::Parse() try {
  SAMESEED_ASSIGN_OR_RETURN(request_, wire::ParseRequest(method_, bytes_));
  outcome_.outputs = request_.tasks.size();
  outcome_.work = WorkOf(request_.tasks, method_ == Method::kStats ? 2 : 1);
  if (!request_.tasks.empty()) outcome_.first_name = request_.tasks[0].name.substr(0, 200);
  return CheckWork(outcome_.work, context_.max_work);
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("the server ran out of memory");
}

uint64_t Job::MemoryNeeded() const {
  uint64_t memory = bytes_.size() + Cursor::MemoryNeeded(request_.tasks);
  if (method_ != Method::kChecksum) {
    memory += std::min(BytesOf(request_.tasks), BufferPool::kBufferBytes);
  }
  for (const Task& task : request_.tasks) {
    memory +=
        kBytesForEachOutput + uint64_t{24} * request_.bins + 2 * SizeBound(task.plan->spec()) +
        2 * sizeof(Patch) * std::max<uint64_t>(task.values().patch_count(), task.plan->pieces());
  }
  return memory;
}

void Job::Admit() {
  if (const absl::Status status = Parse(); !status.ok()) return End(status);
  const uint64_t memory = MemoryNeeded();
  const bool small =
      outcome_.work <= format::kChunkElements && memory <= 2 * BufferPool::kBufferBytes;
  const auto admitted = [weak = weak_from_this(), &turns = context_.resources.turns] {
    turns.PushNext([weak] {
      if (const std::shared_ptr<Job> self = weak.lock()) self->Resume();
    });
  };
  MutexLock lock(mutex_);
  if (cancelled_) {
    lock.Unlock();
    return End(absl::CancelledError());
  }
  const Admission::Verdict verdict = context_.admission.Request(*ticket_, memory, small, admitted);
  if (verdict == Admission::Verdict::kWait) {
    request_ = {};  // Plans take far more room than their request, so they are made again later.
    waiting_ = shared_from_this();
    return;
  }
  lock.Unlock();
  if (verdict == Admission::Verdict::kRun) return RunPass();
  if (verdict == Admission::Verdict::kFull) return End(Full(), true);
  End(absl::ResourceExhaustedError(absl::StrCat(
      "the request needs ", FormatBytes(static_cast<double>(memory)), " of memory, over this ",
      "server's limit of ", FormatBytes(static_cast<double>(context_.admission.most_memory())),
      " for one request; raise its --memory-budget")));
}

void Job::Resume() {
  MutexLock lock(mutex_);
  const std::shared_ptr<Job> waiting = std::exchange(waiting_, nullptr);
  lock.Unlock();
  if (waiting == nullptr) return;
  if (const absl::Status status = Parse(); !status.ok()) return End(status);
  RunPass();
}

void Job::RunPass() {
  BatchRun::Options options;
  options.with_bytes = method_ != Method::kChecksum;
  if (request_.resume_offset > 0) {
    options.skipped_elements = ElementsIn(request_.tasks[0].region.dtype, request_.resume_offset);
  }
  if (method_ == Method::kStats) {
    if (!statistics_)
      statistics_.emplace(request_.tasks, request_.bins,
                          context_.resources.engine.dispatcher().cpu().kernels());
    options.sink = &*statistics_;
  }
  checksums_.resize(request_.tasks.size());
  options.on_batch = [this](const Batch& batch, const std::shared_ptr<uint8_t>& bytes) {
    return OnBatch(batch, bytes);
  };
  options.on_end = [self = shared_from_this()](const absl::Status& s) { self->OnPassEnd(s); };
  const auto run =
      std::make_shared<BatchRun>(context_.resources, request_.tasks, std::move(options));
  MutexLock lock(mutex_);
  run_ = run;
  const bool cancelled = cancelled_;
  lock.Unlock();
  if (cancelled) run->Stop(absl::CancelledError());
  run->Start();
}

bool Job::OnBatch(const Batch& batch, const std::shared_ptr<uint8_t>& bytes) {
  batch.AddTo(absl::MakeSpan(checksums_));
  if (method_ != Method::kGenerate) return false;
  std::vector<wire::Segment> segments;
  uint64_t skipped = 0;  // Of the first element, when a stream resumes in the middle of one.
  for (const Batch::Item& item : batch.items) {
    const uint64_t end = item.offset() + item.piece.bytes();
    const uint64_t begin = std::max(item.offset(), item.task == 0 ? request_.resume_offset : 0);
    if (!batch.with_bytes && !item.last()) continue;
    if (batch.with_bytes) skipped += begin - item.offset();
    segments.push_back({item.task, begin, end - begin, std::nullopt});
    if (item.last()) segments.back().result = checksums_[item.task];
  }
  if (segments.empty()) return false;
  Message message = {wire::SerializeSegments(segments, request_.tasks), nullptr, 0};
  if (batch.with_bytes) {
    message.data = {bytes, bytes.get() + skipped};
    message.size = batch.bytes - skipped;
  }
  listener_.on_message(std::move(message));
  return true;
}

void Job::OnPassEnd(const absl::Status& status) {
  if (status.ok() && statistics_ && ++passes_ == 1) {
    statistics_->StartHistograms();
    return context_.resources.turns.PushNext([self = shared_from_this()] { self->RunPass(); });
  }
  if (status.ok() && statistics_) {
    Answer(wire::SerializeStatistics(request_.tasks, statistics_->Take()));
  } else if (status.ok() && method_ == Method::kChecksum) {
    Answer(wire::SerializeChecksums(request_.tasks, checksums_));
  }
  End(status);
}

void Job::Answer(std::string response) {
  outcome_.response = std::make_shared<std::string>(std::move(response));
  outcome_.ticket = ticket_;
}

void Job::End(const absl::Status& status, bool retry_later) {
  outcome_.status = status;
  outcome_.retry_later = retry_later;
  std::exchange(listener_, {}).on_end(outcome_);
}

void Job::MessageSent() {
  MutexLock lock(mutex_);
  const std::shared_ptr<BatchRun> run = run_;
  lock.Unlock();
  run->Release();
}

void Job::Cancel() {
  MutexLock lock(mutex_);
  cancelled_ = true;
  const std::shared_ptr<Job> waiting = std::exchange(waiting_, nullptr);
  const std::shared_ptr<BatchRun> run = run_;
  lock.Unlock();
  if (run != nullptr) run->Stop(absl::CancelledError());
  if (waiting != nullptr) End(absl::CancelledError());
}

}  // namespace sameseed::server
