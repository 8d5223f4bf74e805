// The reactors that join gRPC's calls to jobs. They never block. Included by server.cc alone.
#ifndef SAMESEED_SERVER_CALLS_H_
#define SAMESEED_SERVER_CALLS_H_

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <deque>
#include <memory>
#include <string>

#include "core/base/mutex.h"
#include "core/base/text.h"
#include "proto/grpc_bytes.h"
#include "proto/wire.h"
#include "server/log.h"
#include "server/metrics.h"
#include "server/shared_jobs.h"

namespace sameseed::server {

using Clock = std::chrono::steady_clock;

// What every call has: its metadata, its status, its log line and its metrics. Not thread-safe.
class CallRecord {
 public:
  CallRecord(grpc::CallbackServerContext& context, wire::Method method, absl::string_view request,
             Metrics& metrics)
      : context_(context), method_(method), metrics_(metrics), peer_(context.peer()) {
    context.AddInitialMetadata(wire::kRequestCrcKey, FormatCrc(Crc64(request)));
  }

  // The status to finish with.
  grpc::Status Conclude(const Outcome& outcome, bool shared) {
    outcome_ = {outcome.status, false, nullptr, outcome.outputs, outcome.work, outcome.first_name};
    if (absl::IsCancelled(outcome.status) &&
        context_.deadline() <= std::chrono::system_clock::now()) {
      outcome_.status = absl::DeadlineExceededError("");
    }
    if (shared) metrics_.CountShared();
    if (outcome.status.ok() && !shared) metrics_.CountWork(outcome.work);
    if (outcome.retry_later) {
      context_.AddTrailingMetadata(wire::kRetryAfterKey, kRetryAfterMs);
      context_.AddTrailingMetadata("grpc-retry-pushback-ms", kRetryAfterMs);
    }
    // Clients refuse metadata over 8 KiB, and each byte outside ASCII takes three.
    return {static_cast<grpc::StatusCode>(outcome_.status.code()),
            std::string(outcome_.status.message().substr(0, 2000))};
  }

  void CountSent(uint64_t bytes) {
    sent_ += bytes;
    metrics_.CountSent(bytes);
  }

  void Report() const {
    const auto elapsed =
        std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start_);
    const double seconds = static_cast<double>(elapsed.count()) / 1e6;
    metrics_.CountRequest(method_, outcome_.status.code(), seconds);
    LogLine line("info", "request");
    line.Text("method", Name(method_))
        .Text("peer", peer_)
        .Text("code", absl::StatusCodeToString(outcome_.status.code()))
        .Number("seconds", seconds)
        .Number("outputs", static_cast<double>(outcome_.outputs))
        .Number("work", static_cast<double>(outcome_.work))
        .Number("bytes", static_cast<double>(sent_))
        .Text("tensor", outcome_.first_name);
    if (!outcome_.status.message().empty()) line.Text("message", outcome_.status.message());
    line.Write();
  }

 private:
  static constexpr const char* kRetryAfterMs = "250";

  grpc::CallbackServerContext& context_;
  const wire::Method method_;
  Metrics& metrics_;
  const std::string peer_;
  const Clock::time_point start_ = Clock::now();
  Outcome outcome_;
  uint64_t sent_ = 0;
};

// A call in progress, as the server's watchdog and its drain see it.
class Call {
 public:
  virtual ~Call() = default;

  // Cancels the call if it has been waiting for its reader since before `cutoff`.
  virtual bool DropIfStalled(Clock::time_point cutoff) = 0;
};

// Is told when gRPC has finished with a call, and may then destroy it.
using OnCallDone = std::function<void(Call*)>;

class UnaryCall final : public grpc::ServerUnaryReactor, public Call {
 public:
  UnaryCall(grpc::CallbackServerContext& context, CallRecord record, grpc::ByteBuffer& response,
            OnCallDone on_done)
      : context_(context),
        record_(std::move(record)),
        response_(response),
        on_done_(std::move(on_done)) {}

  void Run(SharedJobs& jobs, wire::Method method, std::string request) {
    StartSendInitialMetadata();  // At once, which tells the client that its request has arrived.
    leave_ = jobs.Join(method, std::move(request),
                       [this](const Outcome& outcome, bool shared) { End(outcome, shared); });
  }

  void End(const Outcome& outcome, bool shared = false) {
    if (outcome.status.ok()) {
      std::string& bytes = *outcome.response;  // One copy serves every call that shared the job.
      context_.AddTrailingMetadata(wire::kResponseCrcKey, FormatCrc(Crc64(bytes)));
      response_ = wire::ToByteBuffer(
          "", {outcome.response, reinterpret_cast<uint8_t*>(bytes.data())}, bytes.size());
      const MutexLock lock(mutex_);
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
  // gRPC calls neither of these until the handler, and so Run, has returned.
  void OnCancel() override {
    if (leave_) leave_();
  }

  void OnDone() override {
    {
      const MutexLock lock(mutex_);
      unread_since_.reset();  // The context is about to go.
    }
    record_.Report();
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
class StreamCall final : public grpc::ServerWriteReactor<grpc::ByteBuffer>,
                         public Call,
                         public std::enable_shared_from_this<StreamCall> {
 public:
  StreamCall(grpc::CallbackServerContext& context, CallRecord record, OnCallDone on_done)
      : context_(context), record_(std::move(record)), on_done_(std::move(on_done)) {}

  void Run(const Job::Context& context, std::string request) {
    StartSendInitialMetadata();
    const std::shared_ptr<StreamCall> self = shared_from_this();
    job_ = std::make_shared<Job>(
        context, wire::Method::kGenerate, std::move(request),
        Job::Listener{[self](Message message) { self->Send(std::move(message)); },
                      [self](const Outcome& outcome) { self->End(outcome); }});
    job_->Start();
  }

  void End(const Outcome& outcome) {
    const MutexLock lock(mutex_);
    outcome_ = outcome;
    Advance();
  }

  bool DropIfStalled(Clock::time_point cutoff) override {
    const MutexLock lock(mutex_);
    if (!writing_ || !broken_.ok() || write_started_ >= cutoff) return false;
    broken_ = absl::CancelledError("the client stopped reading");
    context_.TryCancel();
    return true;
  }

 private:
  void Send(Message message) {
    const MutexLock lock(mutex_);
    if (broken_.ok()) waiting_.push_back(std::move(message));
    Advance();
  }

  // Finish counts as a write, so it too must wait for the one under way.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (writing_ || finished_) return;
    if (broken_.ok() && !waiting_.empty()) {
      Message& message = waiting_.front();
      written_ = wire::ToByteBuffer(message.head, std::move(message.data), message.size);
      writing_ = true;
      write_started_ = Clock::now();
      StartWrite(&written_);
    } else if (outcome_) {
      finished_ = true;
      if (!broken_.ok()) outcome_->status = broken_;
      Finish(record_.Conclude(*outcome_, false));
    }
  }

  void OnWriteDone(bool ok) override {
    {
      const MutexLock lock(mutex_);
      if (ok) record_.CountSent(waiting_.front().size);
      if (!ok) broken_.Update(absl::CancelledError());
      waiting_.pop_front();
      written_.Clear();
      writing_ = false;
      Advance();
    }
    ok ? job_->MessageSent() : job_->Cancel();
  }

  void OnCancel() override {
    {
      const MutexLock lock(mutex_);
      broken_.Update(absl::CancelledError());
    }
    if (job_ != nullptr) job_->Cancel();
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
  OnCallDone on_done_;
  std::shared_ptr<Job> job_;

  absl::Mutex mutex_;
  std::deque<Message> waiting_ ABSL_GUARDED_BY(mutex_);  // The first is being written, if any is.
  grpc::ByteBuffer written_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point write_started_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status broken_ ABSL_GUARDED_BY(mutex_);
  std::optional<Outcome> outcome_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_CALLS_H_
