#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/health_check_service_interface.h>

#include <future>
#include <thread>

#include "absl/strings/match.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "proto/grpc_log.h"
#include "server/listener.h"
#include "server/reflection.h"
#include "server/reloading_credentials.h"
#include "server/service.h"

namespace sameseed::server {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kMostSpareBuffers = 128;

// Kept from the service's connections, for health, metrics and reading certificates.
constexpr int kSpareDescriptors = 16;

// A gRPC server, and the listener that feeds it.
class Port {
 public:
  ~Port() { Close(); }

  absl::Status Listen(const HostPort& address) {
    SAMESEED_ASSIGN_OR_RETURN(listener_, Listener::Open(address));
    return absl::OkStatus();
  }

  absl::Status Build(grpc::ServerBuilder& builder,
                     std::shared_ptr<grpc::ServerCredentials> credentials) {
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        std::move(credentials));
    server_ = builder.BuildAndStart();
    if (server_ == nullptr)
      return absl::UnavailableError("cannot serve on " + address().ToString());
    SetHealth(true);
    SetLiveness(true);
    return absl::OkStatus();
  }

  void Start(int spare_descriptors) {
    listener_->Start(spare_descriptors, [this](int listening, int connection) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
      parameters.listener_fd = listening;
      parameters.fd = connection;
      acceptor_->HandleNewConnection(&parameters);
    });
  }

  // The rest do nothing to a port that was never opened.
  void SetHealth(bool serving) {
    if (server_ == nullptr) return;
    server_->GetHealthCheckService()->SetServingStatus("", serving);
    server_->GetHealthCheckService()->SetServingStatus(v1::Sameseed::service_full_name(), serving);
  }

  // Whether a restart would do no good. It stays true while the server is starved or draining.
  void SetLiveness(bool alive) {
    if (server_ != nullptr) server_->GetHealthCheckService()->SetServingStatus("liveness", alive);
  }

  void Close() {
    listener_ = nullptr;
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + 200ms);
    server_ = nullptr;
  }

  const HostPort& address() const { return listener_->address(); }
  bool starved() const { return listener_->starved(); }
  std::shared_ptr<grpc::Channel> ChannelToItself() { return server_->InProcessChannel({}); }

 private:
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

class GrpcServer final : public Server {
 public:
  GrpcServer(ServerOptions options, std::unique_ptr<Engine> engine,
             std::unique_ptr<Secrets> secrets)
      : options_(std::move(options)),
        engine_(std::move(engine)),
        secrets_(std::move(secrets)),
        admission_(options_.admission),
        buffers_(SpareBuffers()),
        cache_(options_.cached_checksums),
        metrics_(*engine_, admission_, cache_),
        turns_(std::make_unique<TurnQueue>(engine_->team().size())),
        jobs_{{*engine_, *turns_, buffers_},
              admission_,
              cache_,
              options_.max_work,
              options_.max_message_size},
        shared_(jobs_),
        service_(jobs_, shared_, *secrets_, metrics_) {}

  ~GrpcServer() override {
    {
      const MutexLock lock(health_mutex_);
      draining_ = true;
      main_.SetHealth(false);
      health_.SetHealth(false);
    }
    service_.Drain(options_.drain_timeout);
    stop_.set_value();
    if (watchdog_.joinable()) watchdog_.join();
    reflection_.Use(nullptr);
    main_.Close();
    health_.Close();
    turns_.reset();  // Cancelled jobs may have a last turn to take.
  }

  absl::Status Open() {
    SAMESEED_RETURN_IF_ERROR(OpenService());
    if (options_.metrics_listen) SAMESEED_RETURN_IF_ERROR(OpenMetrics(*options_.metrics_listen));
    if (options_.health_listen) {
      SAMESEED_RETURN_IF_ERROR(health_.Listen(*options_.health_listen));
      grpc::ServerBuilder builder;
      SAMESEED_RETURN_IF_ERROR(health_.Build(builder, grpc::InsecureServerCredentials()));
      health_.Start(0);
      addresses_.health = health_.address();
    }
    main_.Start(kSpareDescriptors);
    watchdog_ = std::thread([this, stopped = stop_.get_future()] {
      while (stopped.wait_for(500ms) == std::future_status::timeout) {
        service_.Tend(options_.stall_timeout);
        UpdateHealth();
        secrets_->Reload();
      }
    });
    return absl::OkStatus();
  }

  const Addresses& addresses() const override { return addresses_; }

 private:
  int64_t SpareBuffers() const {
    const auto affordable =
        static_cast<int64_t>(options_.admission.memory / 16 / BufferPool::kBufferBytes);
    return std::min(affordable, kMostSpareBuffers);
  }

  bool HasLostItsGpus() const {
    if (!options_.engine.asks_for_gpu()) return false;
    const std::vector<BackendReport> backends =
        engine_->dispatcher().Reports();  // The CPU is first.
    return std::none_of(backends.begin() + 1, backends.end(), std::mem_fn(&BackendReport::in_use));
  }

  void UpdateHealth() {
    const bool alive = !HasLostItsGpus();
    const std::string ailment = !alive ? "--device asks for a GPU, and every one has been set aside"
                                : main_.starved()
                                    ? "it has no file descriptors left; raise its limit (ulimit -n)"
                                    : "";
    const MutexLock lock(health_mutex_);
    if (draining_ || std::exchange(ailment_, ailment) == ailment) return;
    for (Port* port : {&main_, &health_}) {
      port->SetHealth(ailment.empty());
      port->SetLiveness(alive);
    }
    if (ailment.empty()) return LogLine("info", "serving").Write();
    LogLine("error", "not_serving").Text("message", ailment).Write();
  }

  absl::Status OpenMetrics(const HostPort& wanted) {
    if (!wanted.path.empty())
      return BadInput("--metrics-listen takes HOST:PORT, not a socket's path");
    // Listening for a moment says why a port cannot be had, which the metrics' library does not.
    SAMESEED_ASSIGN_OR_RETURN(std::unique_ptr<Listener> trial, Listener::Open(wanted));
    HostPort address = {trial->address().host, wanted.port};
    trial = nullptr;
    SAMESEED_ASSIGN_OR_RETURN(address.port, metrics_.Serve(address));
    addresses_.metrics = address;
    return absl::OkStatus();
  }

  absl::Status OpenService() {
    SAMESEED_RETURN_IF_ERROR(main_.Listen(options_.listen));
    addresses_.service = main_.address();
    if (secrets_->tls() != nullptr) {
      credentials_ = std::make_shared<ReloadingCredentials>(*secrets_);
    } else if (!addresses_.service.IsLoopback()) {
      if (!options_.secrets.tokens.empty()) {
        return BadInput("--token-file beyond loopback needs --tls-cert and --tls-key, or tokens ",
                        "would cross the network in the clear");
      }
      LogLine("warning", "no_tls")
          .Text("message", "listening beyond loopback without TLS: anyone who can reach " +
                               addresses_.service.ToString() + " can use this server")
          .Write();
    }
    grpc::ServerBuilder builder;
    builder.RegisterService(&service_);
    builder.RegisterCallbackGenericService(&reflection_);
    // gRPC has taken in a whole message before it refuses it, and then gives no advice. So it lets
    // larger ones through, for the service to refuse.
    builder.SetMaxReceiveMessageSize(
        static_cast<int>(std::max<uint64_t>(options_.max_message_size, 256 << 20)));
    // Clients of release 1.0 ping every 2 seconds. The server pings to notice a vanished client.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60000);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 300000);
    SAMESEED_RETURN_IF_ERROR(main_.Build(builder, credentials_));
    reflection_.Use(main_.ChannelToItself());
    return absl::OkStatus();
  }

  const ServerOptions options_;
  const std::unique_ptr<Engine> engine_;
  const std::unique_ptr<Secrets> secrets_;
  Admission admission_;
  BufferPool buffers_;
  ChecksumCache cache_;
  Metrics metrics_;
  std::unique_ptr<TurnQueue> turns_;
  const Job::Context jobs_;
  SharedJobs shared_;
  Service service_;
  Addresses addresses_;
  std::shared_ptr<grpc::ServerCredentials> credentials_ = grpc::InsecureServerCredentials();
  ReflectionV1 reflection_;
  Port main_;
  Port health_;
  absl::Mutex health_mutex_;
  bool draining_ ABSL_GUARDED_BY(health_mutex_) = false;
  std::string ailment_ ABSL_GUARDED_BY(health_mutex_);  // Why it should get no requests.
  std::promise<void> stop_;
  std::thread watchdog_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options) {
  SAMESEED_ASSIGN_OR_RETURN(std::unique_ptr<Secrets> secrets, Secrets::Load(options.secrets));
  options.engine.warn = [](const std::string& message) {
    LogLine("error", "backend_set_aside").Text("message", message).Write();
  };
  SAMESEED_ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine, Engine::Create(options.engine));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto server =
      std::make_unique<GrpcServer>(std::move(options), std::move(engine), std::move(secrets));
  SAMESEED_RETURN_IF_ERROR(server->Open());
  return server;
}

void CaptureGrpcLog() {
  wire::RouteGrpcLog([](absl::string_view message) {
    // There is one certificate, so the name that a client asks for does not matter.
    if (absl::StartsWith(message, "No match found for server name")) return;
    LogLine("warning", "grpc").Text("message", message).Write();
  });
}

absl::Status ProbeHealth(const HostPort& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(
      grpc::CreateCustomChannel(address.ToString(), grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 3s);
  const grpc::ByteBuffer request = wire::ToByteBuffer("");
  grpc::ByteBuffer response;
  std::promise<grpc::Status> done;
  stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &request, &response,
                 [&](const grpc::Status& status) { done.set_value(status); });
  const grpc::Status status = done.get_future().get();
  std::string answer;
  if (status.ok()) wire::Flatten(response, answer);
  if (answer == "\x08\x01") return absl::OkStatus();  // HealthCheckResponse{status: SERVING}.
  return absl::UnavailableError(
      absl::StrCat(address.ToString(), ": ", status.ok() ? "not serving" : status.error_message()));
}

}  // namespace sameseed::server
