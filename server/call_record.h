// What every call has: its metadata, its status, its log line and its metrics. Included by
// server.cc alone.
#ifndef SAMESEED_SERVER_CALL_RECORD_H_
#define SAMESEED_SERVER_CALL_RECORD_H_

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <string>

#include "core/base/text.h"
#include "proto/wire.h"
#include "server/job.h"
#include "server/log.h"
#include "server/metrics.h"

namespace sameseed::server {

using Clock = std::chrono::steady_clock;

// Not thread-safe.
class CallRecord {
 public:
  CallRecord(grpc::CallbackServerContext& context, const char* rpc, Metrics& metrics)
      : context_(context), rpc_(rpc), metrics_(metrics), peer_(context.peer()) {}

  void SetRequest(absl::string_view bytes) { request_crc_ = Crc64(bytes); }

  // Sets the headers, and returns whether that had yet to be done.
  bool AddHeaders(bool promise_progress) {
    if (std::exchange(has_headers_, true)) return false;
    if (request_crc_) context_.AddInitialMetadata(wire::kRequestCrcKey, FormatCrc(*request_crc_));
    if (promise_progress) context_.AddInitialMetadata(wire::kProgressKey, "1");
    return true;
  }

  // The status to finish with.
  grpc::Status Conclude(const Outcome& outcome, bool shared) {
    // With no headers, a refusal is trailers only, which leaves a proxy free to try elsewhere.
    if (!outcome.retry_later && !absl::IsUnavailable(outcome.status)) AddHeaders(false);
    if (outcome.response != nullptr)
      context_.AddTrailingMetadata(wire::kResponseCrcKey, FormatCrc(Crc64(*outcome.response)));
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
    metrics_.CountRequest(rpc_, outcome_.status.code(), seconds);
    LogLine line("info", "request");
    line.Text("method", rpc_)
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
  const char* const rpc_;
  Metrics& metrics_;
  const std::string peer_;
  std::optional<uint64_t> request_crc_;  // Empty if the request was not read.
  bool has_headers_ = false;
  const Clock::time_point start_ = Clock::now();
  Outcome outcome_;
  uint64_t sent_ = 0;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_CALL_RECORD_H_
