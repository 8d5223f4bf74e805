// sameseed-server: flags, signals and exit statuses.

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/numbers.h"
#include "core/base/platform.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/engine.h"
#include "server/log.h"
#include "server/server.h"

namespace sameseed::server {
namespace {

absl::StatusOr<std::chrono::milliseconds> ParseSeconds(absl::string_view text) {
  absl::ConsumeSuffix(&text, "s");
  SAMESEED_ASSIGN_OR_RETURN(const Number seconds, ParseNumber(text));
  if (seconds.real > 1e7) return BadInput("is over the limit of 10,000,000 seconds");
  return std::chrono::milliseconds(static_cast<int64_t>(seconds.real * 1000));
}

auto Within(uint64_t least, uint64_t most,
            absl::StatusOr<uint64_t> (*parse)(absl::string_view) = ParseUint64) {
  return [=](absl::string_view text) -> absl::StatusOr<uint64_t> {
    SAMESEED_ASSIGN_OR_RETURN(const uint64_t value, parse(text));
    if (value >= least && value <= most) return value;
    return BadInput(value, " is outside the limits of ", least, " to ", most);
  };
}

absl::StatusOr<std::string> AsText(absl::string_view text) { return std::string(text); }

// Each flag may also come from the environment: --tls-cert from SAMESEED_TLS_CERT.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void Add(const std::string& name, const char* type,
           const std::function<absl::Status(absl::string_view)>& apply, const char* help) {
    const auto read = [this, name, apply](const std::string& text) {
      status_.Update(At("--" + name, apply(text)));
    };
    app_.add_option_function<std::string>("--" + name, read, help)
        ->type_name(type)
        ->envname(VariableFor(name));
  }

  template <typename Parse, typename Out>
  void Add(const std::string& name, const char* type, Parse parse, Out& out, const char* help) {
    const auto apply = [parse, &out](absl::string_view text) -> absl::Status {
      SAMESEED_ASSIGN_OR_RETURN(out, parse(text));
      return absl::OkStatus();
    };
    Add(name, type, apply, help);
  }

  void Switch(const std::string& name, bool& out, const char* help) {
    app_.add_flag("--" + name, out, help)->envname(VariableFor(name));
  }

  const absl::Status& status() const { return status_; }

 private:
  static std::string VariableFor(const std::string& name) {
    return "SAMESEED_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
  }

  CLI::App& app_;
  absl::Status status_;
};

void AddFlags(Flags& flags, ServerOptions& o) {
  flags.Add("listen", "ADDR", HostPort::Parse, o.listen,
            "HOST:PORT or unix:PATH; port 0 picks a free one (default 127.0.0.1:50051)");
  flags.Add("metrics-listen", "ADDR", HostPort::Parse, o.metrics_listen,
            "Serve Prometheus metrics here, at /metrics");
  flags.Add("health-listen", "ADDR", HostPort::Parse, o.health_listen,
            "Also serve gRPC health here, without TLS, for probes");
  flags.Add(
      "device", "NAME", [&o](absl::string_view text) { return ChooseDevice(text, o.engine); },
      "auto (default), cpu, cuda, hip, or one GPU such as cuda:0");
  flags.Switch("strict-device", o.engine.strict_device,
               "With a GPU, fail a request rather than compute on the CPU");
  flags.Add("threads", "N", ParseThreads, o.engine.threads,
            "Threads that generate (default: the processors, or the container's quota)");
  flags.Add("cpu-target", "NAME", AsText, o.engine.cpu_target,
            "scalar, avx2, avx512 or neon (default: the best)");
  flags.Add("tls-cert", "FILE", AsText, o.secrets.cert,
            "Certificate chain; reloaded if it changes");
  flags.Add("tls-key", "FILE", AsText, o.secrets.key, "Its private key");
  flags.Add("tls-client-ca", "FILE", AsText, o.secrets.client_ca,
            "Require client certificates that these authorities signed");
  flags.Add("token-file", "FILE", AsText, o.secrets.tokens,
            "Require one of these bearer tokens, one a line");
  flags.Add("memory-budget", "SIZE", Within(16 << 20, UINT64_MAX, ParseByteSize),
            o.admission.memory, "Memory for all requests together (default 2GiB)");
  flags.Add("max-active", "N", Within(1, 1000000), o.admission.active,
            "Requests that run at once (default 384)");
  flags.Add("max-queue", "N", Within(0, 1000000), o.admission.queued,
            "Requests that wait; more get RESOURCE_EXHAUSTED (default 4096)");
  flags.Add("max-work", "N", Within(1, UINT64_MAX), o.max_work,
            "Work of one request, in elements (default 2199023255552, which is 2^41)");
  flags.Add("cached-checksums", "N", Within(0, 1 << 30), o.cached_checksums,
            "Finished checksums to keep, at about 150 bytes each (default 262144)");
  flags.Add("max-message-size", "SIZE", Within(2 << 20, 1 << 30, ParseByteSize), o.max_message_size,
            "Size of one request (default 4MiB)");
  flags.Add("stall-timeout", "SECONDS", ParseSeconds, o.stall_timeout,
            "Drop a response that is not read for this long (default 60)");
  flags.Add("drain-timeout", "SECONDS", ParseSeconds, o.drain_timeout,
            "How long requests may go on after SIGTERM (default 25)");
}

absl::Status Serve(const ServerOptions& options) {
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);  // Before any thread starts, for all of them.
  // Buffers then go back to the system when they are freed, whichever thread made them.
  platform::ReleaseFreedBlocksFrom(256 << 10);
  CaptureGrpcLog();

  SAMESEED_ASSIGN_OR_RETURN(std::unique_ptr<Server> server, Server::Start(options));
  const Server::Addresses addresses = server->addresses();
  LogLine ready("info", "ready");
  ready.Text("version", Version()).Text("listen", addresses.service.ToString());
  if (addresses.metrics) ready.Text("metrics", addresses.metrics->ToString());
  if (addresses.health) ready.Text("health", addresses.health->ToString());
  ready.Write();
  LogLine::Flush();
  std::printf("listening on %s\n", addresses.service.ToString().c_str());
  std::fflush(stdout);

  int signal = 0;
  sigwait(&stop_signals, &signal);
  LogLine("info", "draining").Write();
  // A second Ctrl-C means now.
  sigdelset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &stop_signals, nullptr);
  server = nullptr;
  LogLine("info", "stopped").Write();
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  CLI::App app("Serves neural-network initial weights over gRPC.", "sameseed-server");
  app.footer(
      "Examples:\n"
      "  sameseed-server\n"
      "  sameseed-server --listen 0.0.0.0:50051 --tls-cert tls.crt --tls-key tls.key \\\n"
      "      --token-file tokens --metrics-listen 0.0.0.0:9464\n\n"
      "Prints \"listening on HOST:PORT\" when ready, and logs JSON lines to stderr.");
  app.set_version_flag("--version", absl::StrCat("sameseed-server ", Version()));
  app.option_defaults()->take_last();
  ServerOptions options;
  Flags flags(app);
  AddFlags(flags, options);
  std::optional<HostPort> probe;
  flags.Add("probe", "ADDR", HostPort::Parse, probe,
            "Serve nothing; exit 0 if the plaintext health service there is serving");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitBadInput;
  }
  absl::Status status = flags.status();
  if (status.ok()) status = probe ? ProbeHealth(*probe) : Serve(options);
  LogLine::Flush();
  return ExitStatus("sameseed-server", status);
}

}  // namespace
}  // namespace sameseed::server

int main(int argc, char** argv) {
  return sameseed::RunMain("sameseed-server", [&] { return sameseed::server::Main(argc, argv); });
}
