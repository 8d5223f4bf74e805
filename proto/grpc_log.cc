#include "proto/grpc_log.h"

#if defined(SAMESEED_GRPC_LOGS_TO_ABSEIL)
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/match.h"
#else
#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#endif
#endif

namespace sameseed::wire {
namespace {

void (*installed_handler)(absl::string_view message) = nullptr;

}  // namespace

#if defined(SAMESEED_GRPC_LOGS_TO_ABSEIL)

void RouteGrpcLog(void (*handler)(absl::string_view message)) {
  class Sink final : public absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      if (absl::StrContains(entry.source_filename(), "google/protobuf/")) return;
      installed_handler(entry.text_message());
    }
  };
  installed_handler = handler;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);  // GRPC_VERBOSITY may lower it later.
  absl::AddLogSink(new Sink);
}

void SilenceGrpcLog() { absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal); }

#else

void RouteGrpcLog(void (*handler)(absl::string_view message)) {
  installed_handler = handler;
  gpr_set_log_function([](gpr_log_func_args* entry) { installed_handler(entry->message); });
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler(nullptr);
#endif
}

void SilenceGrpcLog() {
  gpr_set_log_function([](gpr_log_func_args*) {});
}

#endif

}  // namespace sameseed::wire
