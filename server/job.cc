#include "server/job.h"

#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/work.h"

namespace sameseed::server {
namespace {

using wire::Method;

// What a request may take to plan before it has been admitted: about a millisecond's worth.
constexpr uint64_t kFirstAllowance = 512 << 10;

// An output's part of the response, and of the lists that are kept while it is made.
constexpr uint64_t kBytesForEachOutput = 512;

absl::Status Full() {
  return absl::ResourceExhaustedError("the server is full; try again shortly");
}

}  // namespace

Job::Job(const Context& context, Request request, Callbacks callbacks)
    : context_(context), request_(std::move(request)), callbacks_(std::move(callbacks)) {}

void Job::Start() {
  ticket_ = context_.admission.Arrive(request_.bytes.size());
  if (ticket_ == nullptr) return End(Full(), true);
  context_.resources.turns.PushFirst([self = shared_from_this()] { self->Plan(); });
}

void Job::Schedule(void (Job::*step)()) {
  TurnQueue::Turn turn = [self = shared_from_this(), step] { ((*self).*step)(); };
  TurnQueue& turns = context_.resources.turns;
  large_ ? turns.PushLong(std::move(turn)) : turns.PushNext(std::move(turn));
}

void Job::Plan() {
  const uint64_t allowed = std::max(granted_, kFirstAllowance);
  absl::Status status;
  uint64_t spent = 0;
  {
    const Allowance allowance(allowed, cancelled_);
    status = Parse();
    spent = allowance.spent();
  }
  if (cancelled_) return End(absl::CancelledError());
  if (spent > allowed) {
    planned_ = {};
    large_ = true;
    // Room to spare, so that a few tries are enough, but never so much that it would be refused.
    const uint64_t generous =
        std::min(SaturatingMultiply(spent, 4), context_.admission.most_memory());
    if (Ask(std::max(spent, generous), false)) Schedule(&Job::Plan);
    return;
  }
  if (!status.ok()) return End(status);
  const uint64_t memory = SaturatingAdd(spent, MemoryToRun());
  const uint64_t work = request_.method == Method::kCheck ? work_counted_ : outcome_.work;
  const bool small = request_.method != Method::kStreamCheck && work <= format::kChunkElements &&
                     memory <= 2 * BufferPool::kBufferBytes;
  if (!Ask(memory, small)) return;
  const auto has_key = [](const auto& place) { return place.second.has_value(); };
  context_.cache.Count(planned_.hits, std::ranges::count_if(planned_.places, has_key));
  planned_.passes.empty() ? Conclude() : RunPass();
}

absl::Status Job::Parse() try {
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(request_.bytes.size()));
  SAMESEED_ASSIGN_OR_RETURN(planned_.question, Question::Parse(request_.method, request_.bytes));
  const Question& question = *planned_.question;
  const absl::Span<const Task> outputs = question.outputs();
  const uint64_t passes = request_.method == Method::kStats ? 2 : 1;
  const ReportedModel* reported = question.reported();
  const uint64_t other_work = reported != nullptr && reported->has_all_reports()
                                  ? reported->WorkInDoubt()
                                  : WorkOf(question.made(), passes);
  outcome_.paged = question.request().paged;
  if (outcome_.paged && request_.is_unary)
    return BadInput("paged: is for the streaming forms, StreamChecksum and StreamStats");
  outcome_.outputs = outputs.size();
  outcome_.work = work_counted_ = SaturatingAdd(WorkOf(question.hashed()), other_work);
  if (!outputs.empty()) outcome_.first_name = outputs[0].name.substr(0, 200);
  SAMESEED_RETURN_IF_ERROR(CheckWork(outcome_.work, context_.max_work));
  for (const Task& task : outputs) {
    const bool is_written = request_.method == Method::kLock;
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(
        kBytesForEachOutput + (is_written ? task.plan->size_bound() : task.name.size())));
  }
  SAMESEED_RETURN_IF_ERROR(ConsultCache());
  // A check adds the work of its later rounds as they come.
  outcome_.work = WorkOf(planned_.missing) + (reported != nullptr ? 0 : other_work);
  meter_->total = SaturatingAdd(BytesOf(planned_.missing),
                                SaturatingMultiply(BytesOf(question.made()), passes));
  if (request_.method == Method::kGenerate) planned_.passes.push_back(Pass::kSend);
  if (request_.method == Method::kStats)
    planned_.passes.insert(planned_.passes.end(), {Pass::kMoments, Pass::kHistograms});
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::Status Job::ConsultCache(bool skip) {
  const absl::Span<const Task> tasks = planned_.question->hashed();
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(tasks.size() * (sizeof(Task) + 128)));
  planned_.hashed.assign(tasks.size(), {});
  planned_.missing.clear();
  planned_.places.clear();
  planned_.missing.reserve(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    const std::optional<ChecksumCache::Key> key =
        skip ? std::nullopt : context_.cache.KeyOf(tasks[i]);
    // A key takes little memory, but a spec that is long takes time to write.
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge((key ? tasks[i].plan->size_bound() / 16 : 0) +
                                               4 * sizeof(Range) * tasks[i].slice.size()));
    if (const auto known = key && request_.use_cache ? context_.cache.Find(*key) : std::nullopt) {
      planned_.hashed[i] = *known;
      ++planned_.hits;
    } else {
      planned_.missing.push_back(tasks[i]);
      planned_.places.emplace_back(i, key);
    }
  }
  planned_.found.assign(planned_.missing.size(), {});
  if (!planned_.missing.empty()) planned_.passes.push_back(Pass::kHash);
  return absl::OkStatus();
}

uint64_t Job::MemoryToRun() const {
  const absl::Span<const Task> made = planned_.question->made();
  const ReportedModel* reported = planned_.question->reported();
  const uint64_t later =
      reported != nullptr ? reported->MemoryOfARound() : Cursor::MemoryNeeded(made);
  return std::max(Cursor::MemoryNeeded(planned_.missing), later) +
         std::min(BytesOf(made), BufferPool::kBufferBytes) +
         made.size() * 24 * planned_.question->request().bins;
}

bool Job::Ask(uint64_t memory, bool small) {
  const auto admitted = [weak = weak_from_this(), &turns = context_.resources.turns] {
    turns.PushNext([weak] {
      if (const std::shared_ptr<Job> self = weak.lock()) self->Resume();
    });
  };
  MutexLock lock(mutex_);
  if (cancelled_) {
    lock.Unlock();
    End(absl::CancelledError());
    return false;
  }
  using Decision = Admission::Decision;
  const Decision decision = context_.admission.Request(*ticket_, memory, small, admitted);
  if (decision == Decision::kRun || decision == Decision::kWait) {
    granted_ = memory;
    meter_->queued = decision == Decision::kWait;
    if (callbacks_.on_accepted) std::exchange(callbacks_.on_accepted, nullptr)();
    if (decision == Decision::kRun) return true;
    planned_ = {};  // Plans take far more room than their request, so they are made again later.
    waiting_ = shared_from_this();
    return false;
  }
  lock.Unlock();
  Refuse(decision, memory);
  return false;
}

void Job::Refuse(Admission::Decision decision, uint64_t memory) {
  if (decision == Admission::Decision::kFull) return End(Full(), true);
  End(absl::ResourceExhaustedError(
      absl::StrCat("the request needs ", FormatBytes(static_cast<double>(memory)),
                   " of memory or more, over this server's limit of ",
                   FormatBytes(static_cast<double>(context_.admission.most_memory())),
                   " for one request; ask for less at once, or raise its --memory-budget")));
}

void Job::Resume() {
  MutexLock lock(mutex_);
  const std::shared_ptr<Job> waiting = std::exchange(waiting_, nullptr);
  lock.Unlock();
  if (waiting == nullptr) return;
  meter_->queued = false;
  large_ ? Schedule(&Job::Plan) : Plan();
}

void Job::RunPass() {
  const Pass pass = planned_.passes.front();
  const wire::Request& asked = planned_.question->request();
  const absl::Span<const Task> tasks =
      pass == Pass::kHash ? planned_.missing : planned_.question->made();
  BatchRun::Options options;
  options.with_bytes = pass != Pass::kHash;
  if (pass == Pass::kSend) planned_.made.resize(tasks.size());
  if (pass == Pass::kSend && asked.resume_offset > 0) {
    options.skipped_elements = ElementsIn(tasks[0].region.dtype, asked.resume_offset);
  }
  if (pass == Pass::kMoments)
    statistics_.emplace(tasks, asked.bins, context_.resources.engine.dispatcher().cpu().kernels());
  if (pass == Pass::kHistograms) statistics_->StartHistograms();
  if (statistics_) options.sink = &*statistics_;
  options.on_batch = [this, pass](const Batch& batch, const std::shared_ptr<uint8_t>& bytes) {
    for (const Batch::Item& item : batch.items) meter_->done += item.piece.bytes();
    if (pass == Pass::kHash) batch.AddTo(absl::MakeSpan(planned_.found));
    return pass == Pass::kSend && Send(batch, bytes);
  };
  options.on_end = [self = shared_from_this()](const absl::Status& s) { self->OnPassEnd(s); };
  const auto run = std::make_shared<BatchRun>(context_.resources, tasks, std::move(options));
  MutexLock lock(mutex_);
  run_ = run;
  const bool cancelled = cancelled_;
  lock.Unlock();
  if (cancelled) run->Stop(absl::CancelledError());
  run->Start();
}

bool Job::Send(const Batch& batch, const std::shared_ptr<uint8_t>& bytes) {
  const wire::Request& asked = planned_.question->request();
  batch.AddTo(absl::MakeSpan(planned_.made));
  std::vector<wire::Segment> segments;
  uint64_t skipped = 0;  // Of the first element, when a stream resumes in the middle of one.
  for (const Batch::Item& item : batch.items) {
    const uint64_t end = item.offset() + item.piece.bytes();
    const uint64_t begin = std::max(item.offset(), item.task == 0 ? asked.resume_offset : 0);
    if (!batch.with_bytes && !item.last()) continue;
    if (batch.with_bytes) skipped += begin - item.offset();
    segments.push_back({asked.resume_output + item.task, begin, end - begin, std::nullopt});
    if (item.last()) segments.back().result = planned_.made[item.task];
  }
  if (segments.empty()) return false;
  Message message = {wire::SerializeSegments(segments, planned_.question->outputs()), nullptr, 0};
  if (batch.with_bytes) {
    message.data = {bytes, bytes.get() + skipped};
    message.size = batch.bytes - skipped;
  }
  callbacks_.on_message(std::move(message));
  return true;
}

void Job::OnPassEnd(const absl::Status& status) {
  if (!status.ok()) return End(status);
  planned_.passes.pop_front();
  if (planned_.passes.empty()) return large_ ? Schedule(&Job::Conclude) : Conclude();
  Schedule(&Job::RunPass);
}

void Job::Conclude() try {
  for (size_t i = 0; i < planned_.found.size(); ++i) {
    const auto& [index, key] = planned_.places[i];
    planned_.hashed[index] = planned_.found[i];
    if (key) context_.cache.Put(*key, planned_.found[i]);
  }
  const absl::Status status = planned_.question->CompareWithLock(planned_.hashed, planned_.made);
  if (!status.ok()) return End(status);
  ReportedModel* reported = planned_.question->reported();
  if (reported == nullptr) return Answer();
  reported->EndRound(planned_.hashed);
  GoOnChecking();
} catch (const std::bad_alloc&) {
  if (callbacks_.on_end) End(OutOfMemory());
}

void Job::Answer() {
  absl::StatusOr<std::string> answer = planned_.question->Answer(
      planned_.hashed, statistics_ ? statistics_->Take() : std::vector<Statistics>());
  if (answer.ok() && request_.method != Method::kGenerate) {
    outcome_.response = std::make_shared<std::string>(std::move(*answer));
    outcome_.ticket = ticket_;
  }
  End(answer.status());
}

void Job::End(const absl::Status& status, bool retry_later) {
  outcome_.status = status;
  outcome_.retry_later = retry_later;
  std::exchange(callbacks_, {}).on_end(outcome_);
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
