#include "core/base/address.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {

absl::StatusOr<HostPort> HostPort::Parse(absl::string_view text) {
  absl::string_view host = absl::StripAsciiWhitespace(text);
  for (const char* scheme : {"grpc://", "http://", "dns:///"}) absl::ConsumePrefix(&host, scheme);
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
  return is_ipv6() ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

bool HostPort::IsLoopback() const {
  return absl::StartsWith(host, "127.") || host == "::1" || absl::StartsWith(host, "::ffff:127.");
}

absl::StatusOr<std::vector<HostPort>> HostPort::Resolve() const {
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

}  // namespace sameseed
