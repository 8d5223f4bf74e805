// Generation on servers, behind the same interface as generation in this process.
//
//   auto client = sameseed::Client::Create({.addresses = {"localhost:50051"}});
//   auto checksums = (*client)->Generate(tasks, &sink, nullptr);
#ifndef SAMESEED_CLIENT_CPP_CLIENT_H_
#define SAMESEED_CLIENT_CPP_CLIENT_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/generator.h"

namespace sameseed {

struct ClientOptions {
  // HOST:PORT or unix:PATH. Every address that a name resolves to is a replica.
  std::vector<std::string> addresses;

  // Paths of PEM files. Any of these turns TLS on; without `tls_ca`, the system's roots are
  // trusted.
  bool tls = false;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;

  // Its first line is sent as a bearer token, but never in the clear beyond loopback.
  std::string token_file;

  // How long to go on trying while no replica answers, such as one that is still starting.
  std::chrono::milliseconds patience = std::chrono::seconds(8);

  // A stream's checksum catches damage in transit, but not a machine that computes wrongly. To
  // catch that too, have another replica, or a generator such as an Engine, confirm each checksum.
  bool confirm_on_second_replica = false;
  Generator* confirm_with = nullptr;
};

// Spreads each request over the replicas, retries with backoff and jitter, and resumes a broken
// stream from its byte offset on any replica. Bytes that do not match their checksum are DATA_LOSS,
// with both values; replicas that stay out of reach are UNAVAILABLE.
class Client : public Generator {
 public:
  // Checks the options and reads the files, but connects only when there is something to ask.
  static absl::StatusOr<std::unique_ptr<Client>> Create(const ClientOptions& options);
};

// Keeps gRPC from writing its own errors to stderr, unless GRPC_VERBOSITY is set. They also reach
// the caller as statuses. This affects the whole process: from gRPC 1.65, all that logs through
// Abseil.
void SilenceGrpcLog();

}  // namespace sameseed

#endif  // SAMESEED_CLIENT_CPP_CLIENT_H_
