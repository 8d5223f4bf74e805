#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/health_check_service_interface.h>
#include <netdb.h>

#include <future>
#include <thread>

#include "absl/strings/match.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "proto/grpc_log.h"
#include "server/reloading_credentials.h"
#include "server/service.h"

namespace sameseed::server {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kMostSpareBuffers = 128;

// One numeric address that is free. gRPC would settle for any of a name's addresses, and does not
// say why it failed.
absl::StatusOr<HostPort> Claimable(const HostPort& wanted) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<HostPort> addresses, wanted.Resolve());
  const HostPort& address = addresses[0];
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found) != 0) {
    return absl::UnavailableError("cannot resolve " + address.host);
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const Descriptor probe(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0) return address;
  return FileError("listen on", address.ToString());
}

absl::StatusOr<std::unique_ptr<grpc::Server>> Listen(
    grpc::ServerBuilder& builder, const std::shared_ptr<grpc::ServerCredentials>& credentials,
    HostPort& address) {
  int port = 0;
  builder.AddListeningPort(address.ToString(), credentials, &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or a second server binds silently.
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr || port == 0) {
    return absl::UnavailableError("cannot listen on " + address.ToString());
  }
  address.port = port;
  return server;
}

class GrpcServer final : public Server {
 public:
  GrpcServer(ServerOptions options, std::unique_ptr<Engine> engine,
             std::unique_ptr<Secrets> secrets)
      : options_(std::move(options)),
        engine_(std::move(engine)),
        secrets_(std::move(secrets)),
        admission_(options_.admission),
        buffers_(engine_->dispatcher(), SpareBuffers()),
        metrics_(*engine_, admission_),
        turns_(std::make_unique<TurnQueue>(engine_->team().size())),
        jobs_{{*engine_, *turns_, buffers_}, admission_, options_.max_work},
        shared_(jobs_),
        service_(jobs_, shared_, *secrets_, metrics_) {}

  ~GrpcServer() override {
    for (grpc::Server* server : {server_.get(), health_.get()}) {
      if (server != nullptr) server->GetHealthCheckService()->Shutdown();
    }
    service_.Drain(options_.drain_timeout);
    stop_.set_value();
    if (watchdog_.joinable()) watchdog_.join();
    for (std::unique_ptr<grpc::Server>* server : {&server_, &health_}) {
      if (*server != nullptr) (*server)->Shutdown(std::chrono::system_clock::now() + 200ms);
      server->reset();
    }
    turns_.reset();  // Cancelled jobs may have a last turn to take.
  }

  absl::Status Open() {
    SAMESEED_RETURN_IF_ERROR(OpenService());
    if (options_.metrics_listen) {
      SAMESEED_ASSIGN_OR_RETURN(HostPort address, Claimable(*options_.metrics_listen));
      SAMESEED_ASSIGN_OR_RETURN(address.port, metrics_.Serve(address));
      addresses_.metrics = address;
    }
    if (options_.health_listen) {
      SAMESEED_ASSIGN_OR_RETURN(HostPort address, Claimable(*options_.health_listen));
      grpc::ServerBuilder builder;
      SAMESEED_ASSIGN_OR_RETURN(health_,
                                Listen(builder, grpc::InsecureServerCredentials(), address));
      health_->GetHealthCheckService()->SetServingStatus(v1::Sameseed::service_full_name(), true);
      addresses_.health = address;
    }
    watchdog_ = std::thread([this, stopped = stop_.get_future()] {
      while (stopped.wait_for(500ms) == std::future_status::timeout) {
        service_.DropStalled(options_.stall_timeout);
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

  absl::Status OpenService() {
    SAMESEED_ASSIGN_OR_RETURN(addresses_.service, Claimable(options_.listen));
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
    builder.SetMaxReceiveMessageSize(static_cast<int>(options_.max_message_size));
    // Clients ping to notice a frozen server, and the server to notice a vanished client.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60000);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 300000);
    SAMESEED_ASSIGN_OR_RETURN(server_, Listen(builder, credentials_, addresses_.service));
    server_->GetHealthCheckService()->SetServingStatus(v1::Sameseed::service_full_name(), true);
    return absl::OkStatus();
  }

  const ServerOptions options_;
  const std::unique_ptr<Engine> engine_;
  const std::unique_ptr<Secrets> secrets_;
  Admission admission_;
  BufferPool buffers_;
  Metrics metrics_;
  std::unique_ptr<TurnQueue> turns_;
  const Job::Context jobs_;
  SharedJobs shared_;
  Service service_;
  Addresses addresses_;
  std::shared_ptr<grpc::ServerCredentials> credentials_ = grpc::InsecureServerCredentials();
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::Server> health_;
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
