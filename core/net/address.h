// Network addresses as people write them, and what they resolve to.
#ifndef SAMESEED_CORE_NET_ADDRESS_H_
#define SAMESEED_CORE_NET_ADDRESS_H_

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed {

inline constexpr uint16_t kDefaultPort = 50051;

struct HostPort {
  // Reads HOST:PORT, [IPV6]:PORT, HOST, PORT or unix:PATH. A scheme such as "grpc://" or "dns:" is
  // passed over.
  static absl::StatusOr<HostPort> Parse(absl::string_view text);

  std::string ToString() const;
  bool is_ipv6() const { return host.find(':') != std::string::npos; }

  // For a numeric host.
  bool IsLoopback() const;

  // The numeric addresses of the host, IPv4 first. UNAVAILABLE if there are none.
  absl::StatusOr<std::vector<HostPort>> Resolve() const;

  std::string host;
  uint16_t port = kDefaultPort;
  std::string path;  // Of a Unix socket, in place of the other two.
};

// What bind and connect take.
struct SocketAddress {
  // For a numeric host or a path.
  static absl::StatusOr<SocketAddress> Of(const HostPort& address);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage = {};
  socklen_t size = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_NET_ADDRESS_H_
