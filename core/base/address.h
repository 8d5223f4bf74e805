// Network addresses as people write them, and what they resolve to.
#ifndef SAMESEED_CORE_BASE_ADDRESS_H_
#define SAMESEED_CORE_BASE_ADDRESS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed {

inline constexpr uint16_t kDefaultPort = 50051;

struct HostPort {
  // Reads HOST:PORT, [IPV6]:PORT, HOST or PORT. A scheme such as "grpc://" is passed over.
  static absl::StatusOr<HostPort> Parse(absl::string_view text);

  std::string ToString() const;
  bool is_ipv6() const { return host.find(':') != std::string::npos; }

  // For a numeric host.
  bool IsLoopback() const;

  // The numeric addresses of the host, IPv4 first. UNAVAILABLE if there are none.
  absl::StatusOr<std::vector<HostPort>> Resolve() const;

  std::string host;
  uint16_t port = kDefaultPort;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_ADDRESS_H_
