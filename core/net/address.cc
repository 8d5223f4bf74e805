#include "core/net/address.h"

#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {

namespace {

// "dns:50051" is a port on a host named dns.
bool ConsumeScheme(absl::string_view& text, absl::string_view scheme) {
  if (!absl::StartsWith(text, scheme)) return false;
  const absl::string_view rest = text.substr(scheme.size());
  if (!rest.empty() && std::all_of(rest.begin(), rest.end(), absl::ascii_isdigit)) return false;
  text = rest;
  return true;
}

}  // namespace

absl::StatusOr<HostPort> HostPort::Parse(absl::string_view text) {
  absl::string_view host = absl::StripAsciiWhitespace(text);
  if (ConsumeScheme(host, "unix:")) {
    if (absl::StartsWith(host, "///")) host.remove_prefix(2);
    if (!host.empty() && host.size() < sizeof(sockaddr_un::sun_path) &&
        !absl::StrContains(host, '\0'))
      return HostPort{"localhost", 0, std::string(host)};
    return BadInput(Excerpt(text), " is not an address; a socket's path has from 1 to 107 bytes");
  }
  for (const char* scheme : {"grpc://", "http://", "dns:///"}) absl::ConsumePrefix(&host, scheme);
  if (ConsumeScheme(host, "dns:") && absl::StartsWith(host, "//")) {
    return BadInput(
        Excerpt(text),
        " names a DNS server, but only the system's resolver is used; write dns:HOST:PORT");
  }
  if (absl::StartsWith(host, "https://") || absl::StartsWith(host, "grpcs://")) {
    return BadInput(Excerpt(text),
                    " is not an address; write HOST:PORT, and add --tls or --tls-ca");
  }
  absl::ConsumeSuffix(&host, "/");
  uint32_t port = kDefaultPort;
  bool valid = !host.empty();
  const size_t colon = host.rfind(':');
  if (valid && std::all_of(host.begin(), host.end(), absl::ascii_isdigit)) {
    valid = absl::SimpleAtoi(host, &port);
    host = "127.0.0.1";
  } else if (colon != absl::string_view::npos &&
             (host.find(':') == colon || host[colon - 1] == ']')) {
    valid = absl::SimpleAtoi(host.substr(colon + 1), &port);
    host = colon == 0 ? "0.0.0.0" : host.substr(0, colon);
  }
  if (absl::ConsumePrefix(&host, "[")) valid &= absl::ConsumeSuffix(&host, "]");
  valid &= std::all_of(host.begin(), host.end(), [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(".-_:%", c);
  });
  if (!valid || host.empty() || port > UINT16_MAX) {
    return BadInput(Excerpt(text), " is not an address; write HOST:PORT, such as localhost:50051");
  }
  return HostPort{std::string(host), static_cast<uint16_t>(port)};
}

std::string HostPort::ToString() const {
  if (!path.empty()) return "unix:" + path;
  return is_ipv6() ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

bool HostPort::IsLoopback() const {
  return !path.empty() || absl::StartsWith(host, "127.") || host == "::1" ||
         absl::StartsWith(host, "::ffff:127.");
}

absl::StatusOr<std::vector<HostPort>> HostPort::Resolve() const {
  if (!path.empty()) return std::vector{*this};
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(absl::StrCat("cannot resolve ", host, ": ", gai_strerror(error)));
  }
  std::set<std::pair<bool, std::string>> sorted;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> numeric = {};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, numeric.data(), numeric.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      sorted.emplace(entry->ai_family == AF_INET6, numeric.data());
    }
  }
  freeaddrinfo(found);
  std::vector<HostPort> addresses;
  addresses.reserve(sorted.size());
  for (const auto& [ipv6, numeric] : sorted) addresses.push_back({numeric, port});
  if (addresses.empty()) return absl::UnavailableError(absl::StrCat(host, " has no address"));
  return addresses;
}

absl::StatusOr<SocketAddress> SocketAddress::Of(const HostPort& address) {
  SocketAddress made;
  if (!address.path.empty()) {
    sockaddr_un local = {.sun_family = AF_UNIX};
    address.path.copy(local.sun_path, sizeof(local.sun_path) - 1);
    std::memcpy(&made.storage, &local, made.size = sizeof(local));
    return made;
  }
  addrinfo hints = {};
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  if (getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found) != 0) {
    return absl::UnavailableError("cannot resolve " + address.host);
  }
  std::memcpy(&made.storage, found->ai_addr, made.size = found->ai_addrlen);
  freeaddrinfo(found);
  return made;
}

}  // namespace sameseed
