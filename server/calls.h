// The reactors that join gRPC's calls to jobs. They never block. Included by server.cc alone.
#ifndef SAMESEED_SERVER_CALLS_H_
#define SAMESEED_SERVER_CALLS_H_

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <deque>
#include <memory>
#include <string>

#include "core/base/mutex.h"
#include "proto/grpc_bytes.h"
#include "server/call_record.h"
#include "server/shared_jobs.h"

namespace sameseed::server {

// One copy of an answer serves every call that shared its job. `page` lies within it.
inline Message MessageOf(const std::shared_ptr<std::string>& answer, absl::string_view page) {
  return {"", {answer, reinterpret_cast<uint8_t*>(const_cast<char*>(page.data()))}, page.size()};
}

// Moves a message out of gRPC's buffer, which would otherwise keep it outside the memory budget.
inline absl::Status TakeMessage(grpc::ByteBuffer& buffer, uint64_t most, std::string& bytes) {
  const uint64_t size = buffer.Length();
  if (size <= most) wire::Flatten(buffer, bytes);
  buffer.Clear();
  if (size <= most) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the message has ", size, " bytes, over this server's limit of ", most,
                   "; raise its --max-message-size, or send the reports of many ranks to "
                   "StreamCheck, a few in each message"));
}

// A call in progress, as the server's watchdog and its drain see it.
class Call {
 public:
  virtual ~Call() = default;

  // Cancels the call if it has been waiting for its client since before `cutoff`.
  virtual bool DropIfStalled(Clock::time_point cutoff) = 0;

  // Sends progress, if the call has promised to and has sent nothing since `cutoff`.
  virtual void ShowLife(Clock::time_point /*cutoff*/) {}
};

// Is told when gRPC has finished with a call, and may then destroy it.
using OnCallDone = std::function<void(Call*)>;

class UnaryCall final : public grpc::ServerUnaryReactor,
                        public Call,
                        public std::enable_shared_from_this<UnaryCall> {
 public:
  UnaryCall(grpc::CallbackServerContext& context, CallRecord record, grpc::ByteBuffer& response,
            OnCallDone on_done)
      : context_(context),
        record_(std::move(record)),
        response_(response),
        on_done_(std::move(on_done)) {}

  void SetRequest(absl::string_view bytes) {
    const MutexLock lock(mutex_);
    record_.SetRequest(bytes);
  }

  void Run(SharedJobs& jobs, Job::Request request) {
    const std::shared_ptr<UnaryCall> self = shared_from_this();
    request.is_unary = true;
    leave_ =
        jobs.Join(std::move(request),
                  {[self] { self->Accept(); },
                   [self](const Outcome& outcome, bool shared) { self->End(outcome, shared); }})
            .leave;
  }

  void End(const Outcome& outcome, bool shared = false) {
    const MutexLock lock(mutex_);
    if (outcome.status.ok()) {
      Message answer = MessageOf(outcome.response, *outcome.response);
      response_ = wire::ToByteBuffer("", std::move(answer.data), answer.size);
      ticket_ = outcome.ticket;
      unread_since_ = Clock::now();
    }
    Finish(record_.Conclude(outcome, shared));
  }

  bool DropIfStalled(Clock::time_point cutoff) override {
    const MutexLock lock(mutex_);
    if (!unread_since_ || *unread_since_ >= cutoff) return false;
    unread_since_.reset();
    context_.TryCancel();
    return true;
  }

 private:
  void Accept() {
    const MutexLock lock(mutex_);
    if (record_.AddHeaders(false)) StartSendInitialMetadata();
  }

  // gRPC calls neither of these until the handler, and so Run, has returned.
  void OnCancel() override {
    if (leave_) leave_();
  }

  void OnDone() override {
    {
      const MutexLock lock(mutex_);
      unread_since_.reset();  // The context is about to go.
      record_.Report();
    }
    std::exchange(on_done_, nullptr)(this);
  }

  grpc::CallbackServerContext& context_;
  CallRecord record_;
  grpc::ByteBuffer& response_;
  OnCallDone on_done_;
  std::function<void()> leave_;

  absl::Mutex mutex_;
  std::shared_ptr<Admission::Ticket> ticket_ ABSL_GUARDED_BY(mutex_);
  std::optional<Clock::time_point> unread_since_ ABSL_GUARDED_BY(mutex_);
};

// The job calls in under its own lock, so this never calls the job under `mutex_`.
template <typename Reactor>
class StreamCall : public Reactor,
                   public Call,
                   public std::enable_shared_from_this<StreamCall<Reactor>> {
 public:
  StreamCall(grpc::CallbackServerContext& context, CallRecord record, bool with_progress,
             OnCallDone on_done)
      : context_(context),
        record_(std::move(record)),
        with_progress_(with_progress),
        on_done_(std::move(on_done)) {}

  void SetRequest(absl::string_view bytes) {
    const MutexLock lock(mutex_);
    record_.SetRequest(bytes);
  }

  // For Generate and StreamCheck, whose jobs are their own.
  void Run(const Job::Context& context, Job::Request request,
           std::function<void()> on_hungry = nullptr) {
    const std::shared_ptr<StreamCall> self = this->shared_from_this();
    job_ = std::make_shared<Job>(
        context, std::move(request),
        Job::Callbacks{
            [self] { self->Accept(); }, [self](Message message) { self->Send(std::move(message)); },
            [self](const Outcome& outcome) { self->End(outcome); }, std::move(on_hungry)});
    Follow({[job = job_] { job->Cancel(); }, job_->meter()});
    job_->Start();
  }

  void Run(SharedJobs& jobs, Job::Request&& request) {
    const std::shared_ptr<StreamCall> self = this->shared_from_this();
    Follow(jobs.Join(std::move(request), {[self] { self->Accept(); },
                                          [self](const Outcome& outcome, bool shared) {
                                            self->End(outcome, shared);
                                          }}));
  }

  void End(const Outcome& outcome, bool shared = false) {
    const MutexLock lock(mutex_);
    outcome_ = outcome;
    shared_ = shared;
    if (outcome.response != nullptr) {
      record_.AddHeaders(with_progress_);
      const absl::string_view answer = *outcome.response;
      for (const auto page : outcome.paged ? wire::PagesOf(answer) : std::vector{answer})
        waiting_.push_back({MessageOf(outcome.response, page), false});
    }
    Advance();
  }

  bool DropIfStalled(Clock::time_point cutoff) override {
    const MutexLock lock(mutex_);
    const bool unread = writing_ && write_started_ < cutoff;
    if (!broken_.ok() || (!unread && read_started_.value_or(cutoff) >= cutoff)) return false;
    broken_ =
        absl::CancelledError(unread ? "the client stopped reading" : "the client stopped sending");
    context_.TryCancel();
    return true;
  }

  void ShowLife(Clock::time_point cutoff) override {
    const MutexLock lock(mutex_);
    if (!with_progress_ || !accepted_ || meter_ == nullptr || outcome_ || !waiting_.empty() ||
        write_started_ >= cutoff)
      return;
    waiting_.push_back({{wire::SerializeProgress(meter_->Read())}, false});
    Advance();
  }

 protected:
  // Notes when the call began to wait for a message, or that it waits no longer.
  void SetReadStarted(std::optional<Clock::time_point> time) {
    const MutexLock lock(mutex_);
    read_started_ = time;
  }

  Job* job() const { return job_.get(); }

 private:
  struct Outgoing {
    Message message;
    bool from_job;  // Which must then be told when it has gone.
  };

  void Follow(SharedJobs::Membership membership) {
    MutexLock lock(mutex_);
    leave_ = std::move(membership.leave);
    meter_ = std::move(membership.meter);
    const bool broken = !broken_.ok();
    lock.Unlock();
    if (broken) Leave();
  }

  void Leave() {
    MutexLock lock(mutex_);
    const std::function<void()> leave = leave_;
    lock.Unlock();
    if (leave) leave();
  }

  void Accept() {
    const MutexLock lock(mutex_);
    accepted_ = true;
    write_started_ = Clock::now();
    if (record_.AddHeaders(with_progress_)) this->StartSendInitialMetadata();
  }

  void Send(Message message) {
    const MutexLock lock(mutex_);
    if (broken_.ok()) waiting_.push_back({std::move(message), true});
    Advance();
  }

  // Finish counts as a write, so it too must wait for the one under way.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (writing_ || finished_) return;
    if (broken_.ok() && !waiting_.empty()) {
      Message& message = waiting_.front().message;
      written_ = wire::ToByteBuffer(message.head, std::move(message.data), message.size);
      writing_ = true;
      write_started_ = Clock::now();
      this->StartWrite(&written_);
    } else if (outcome_) {
      finished_ = true;
      if (!broken_.ok()) outcome_->status = broken_;
      this->Finish(record_.Conclude(*outcome_, shared_));
    }
  }

  void OnWriteDone(bool ok) override {
    MutexLock lock(mutex_);
    const bool from_job = waiting_.front().from_job;
    if (ok && from_job) record_.CountSent(waiting_.front().message.size);
    if (!ok) broken_.Update(absl::CancelledError());
    waiting_.pop_front();
    written_.Clear();
    writing_ = false;
    Advance();
    lock.Unlock();
    if (!ok) {
      Leave();
    } else if (from_job) {
      job_->MessageSent();
    }
  }

  void OnCancel() override {
    {
      const MutexLock lock(mutex_);
      broken_.Update(absl::CancelledError());
    }
    Leave();
  }

  void OnDone() override {
    {
      const MutexLock lock(mutex_);  // Waits for the thread that called Finish to let go.
      record_.Report();
    }
    std::exchange(on_done_, nullptr)(this);
  }

  grpc::CallbackServerContext& context_;
  CallRecord record_;
  const bool with_progress_;
  OnCallDone on_done_;
  std::shared_ptr<Job> job_;

  absl::Mutex mutex_;
  std::function<void()> leave_ ABSL_GUARDED_BY(mutex_);
  std::optional<Clock::time_point> read_started_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const Meter> meter_ ABSL_GUARDED_BY(mutex_);
  std::deque<Outgoing> waiting_ ABSL_GUARDED_BY(mutex_);  // The first is being written, if any is.
  grpc::ByteBuffer written_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point write_started_ ABSL_GUARDED_BY(mutex_);
  bool accepted_ ABSL_GUARDED_BY(mutex_) = false;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
  bool shared_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status broken_ ABSL_GUARDED_BY(mutex_);
  std::optional<Outcome> outcome_ ABSL_GUARDED_BY(mutex_);
};

// StreamCheck. It reads a message only when the job is ready for it, so flow control holds back the
// client.
class CheckCall final
    : public StreamCall<grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>> {
 public:
  using StreamCall::StreamCall;

  // `request` has yet to be given its bytes.
  void Start(const Job::Context& context, Job::Request request) {
    jobs_ = &context;
    request_ = std::move(request);
    Read();
  }

 private:
  void Read() {
    SetReadStarted(Clock::now());
    StartRead(&read_);
  }

  void OnReadDone(bool ok) override {
    SetReadStarted(std::nullopt);
    std::string bytes;
    const absl::Status status =
        ok ? TakeMessage(read_, jobs_->max_message_size, bytes) : absl::OkStatus();
    if (job() != nullptr && !status.ok()) return job()->Feed(status);
    if (job() != nullptr) return job()->Feed(ok ? std::optional(std::move(bytes)) : std::nullopt);
    if (!status.ok()) return End({.status = status});
    SetRequest(bytes);
    request_.bytes = std::move(bytes);
    Run(*jobs_, std::move(request_), [this] { Read(); });
  }

  const Job::Context* jobs_ = nullptr;
  Job::Request request_ = {};
  grpc::ByteBuffer read_;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_CALLS_H_
