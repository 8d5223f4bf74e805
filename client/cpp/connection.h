// One blocking call to one server, in raw bytes. Only connection.cc includes gRPC.
#ifndef SAMESEED_CLIENT_CPP_CONNECTION_H_
#define SAMESEED_CLIENT_CPP_CONNECTION_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "client/cpp/failover.h"
#include "core/base/credentials.h"
#include "proto/request.h"

namespace sameseed::client {

struct Security {
  bool tls = false;
  std::string roots;
  Identity identity;
  std::string token;
};

// Thread-safe. Pings while calls are open, so a frozen server ends them as UNAVAILABLE.
class Connection {
 public:
  struct Call {
    wire::Method method;
    const std::string& request;
    // Is given each message. Returns whether that was the last one, or an error that ends the call.
    // A unary response is only given once it is known to be undamaged.
    std::function<absl::StatusOr<bool>(absl::string_view)> receive;
    const std::atomic<bool>* cancelled = nullptr;
    // How long the server may take to acknowledge the request.
    std::chrono::milliseconds acknowledge_within = std::chrono::seconds(10);
  };

  static std::shared_ptr<Connection> Open(const Endpoint& endpoint, const Security& security);

  virtual ~Connection() = default;
  virtual CallResult Run(const Call& call) = 0;
};

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_CONNECTION_H_
