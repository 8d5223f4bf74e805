// Prometheus metrics. Labels come from fixed sets, never from a request.
#ifndef SAMESEED_SERVER_METRICS_H_
#define SAMESEED_SERVER_METRICS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/engine/engine.h"
#include "core/net/address.h"
#include "server/admission.h"
#include "server/checksum_cache.h"

namespace sameseed::server {

// Thread-safe.
class Metrics {
 public:
  Metrics(Engine& engine, const Admission& admission, const ChecksumCache& cache);
  ~Metrics();

  // Serves /metrics, and returns the port.
  absl::StatusOr<uint16_t> Serve(const HostPort& address);

  void CountRequest(const char* rpc, absl::StatusCode code, double seconds);
  void CountSent(uint64_t bytes);
  void CountWork(uint64_t work);
  void CountShared();
  void CountStall();

 private:
  class State;

  const std::shared_ptr<State> state_;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_METRICS_H_
