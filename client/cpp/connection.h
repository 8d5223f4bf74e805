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
#include "client/cpp/diagnosis.h"
#include "proto/response.h"

namespace sameseed::client {

// Thread-safe.
class Connection {
 public:
  struct Call {
    wire::Method method;
    const std::string& request;
    // Is given each message. Returns whether that was the last one, or an error that ends the call.
    // Except for Generate, that is one answer, given once it is known to be undamaged.
    std::function<absl::StatusOr<bool>(absl::string_view)> receive;
    const std::atomic<bool>& cancelled;
    std::chrono::milliseconds longest_silence;  // As Failover::Step::time.
    std::function<void(const wire::Headway&)> on_progress;
    bool compute_afresh = false;
  };

  static std::shared_ptr<Connection> Open(const Endpoint& endpoint, const Security& security);

  virtual ~Connection() = default;
  virtual CallResult Run(const Call& call) = 0;
};

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_CONNECTION_H_
