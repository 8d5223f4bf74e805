// The gRPC server: thin handlers over jobs. Only server.cc includes gRPC, which is slow to compile.
#ifndef SAMESEED_SERVER_SERVER_H_
#define SAMESEED_SERVER_SERVER_H_

#include <chrono>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "core/engine/hardware.h"
#include "core/net/address.h"
#include "server/admission.h"
#include "server/secrets.h"

namespace sameseed::server {

struct ServerOptions {
  HostPort listen = {"127.0.0.1", kDefaultPort};
  std::optional<HostPort> metrics_listen;
  std::optional<HostPort> health_listen;  // Health alone, without TLS, for probes that have none.
  EngineOptions engine;
  SecretFiles secrets;
  Admission::Limits admission;
  uint64_t max_work = uint64_t{1} << 41;
  uint64_t cached_checksums = 1 << 18;
  uint64_t max_message_size = 4 << 20;
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(25);
};

class Server {
 public:
  struct Addresses {
    HostPort service;
    std::optional<HostPort> metrics;
    std::optional<HostPort> health;
  };

  // Returns once the back ends have passed their self-tests and every port is open.
  static absl::StatusOr<std::unique_ptr<Server>> Start(ServerOptions options);

  // Turns health to not serving and refuses new requests. Those under way have the drain timeout
  // to finish, and are then cancelled.
  virtual ~Server() = default;

  virtual const Addresses& addresses() const = 0;
};

// Sends gRPC's own errors to the structured log.
void CaptureGrpcLog();

// Asks the standard health service at a plaintext address whether it is serving.
absl::Status ProbeHealth(const HostPort& address);

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_SERVER_H_
