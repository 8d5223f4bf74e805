#include "server/listener.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/status.h"

namespace sameseed::server {
namespace {

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof(value));
}

Descriptor OpenSocket(int family) { return OwnSocket(socket(family, SOCK_STREAM, 0), false); }

// Removes a socket's file that a killed server left behind.
void RemoveIfAbandoned(const std::string& path, const SocketAddress& address) {
  struct stat file = {};
  if (lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return;
  const Descriptor probe = OpenSocket(AF_UNIX);
  if (connect(probe.get(), address.get(), address.size) != 0 && errno == ECONNREFUSED)
    unlink(path.c_str());
}

// A new descriptor has the lowest number that is free, so all below it are in use.
bool LeavesSpare(int descriptor, int spare) {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return descriptor >= 0 && static_cast<rlim_t>(descriptor) + spare < limit.rlim_cur;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(const HostPort& wanted) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<HostPort> addresses, wanted.Resolve());
  HostPort address = addresses[0];
  // "Any address" means both families, where the machine has both.
  const bool dual = address.host == "0.0.0.0" && OpenSocket(AF_INET6).valid();
  SAMESEED_ASSIGN_OR_RETURN(SocketAddress local,
                            SocketAddress::Of(dual ? HostPort{"::", address.port} : address));
  if (!address.path.empty()) RemoveIfAbandoned(address.path, local);
  Descriptor listening = OpenSocket(local.storage.ss_family);
  SetOption(listening.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(listening.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(listening.get(), local.get(), local.size) != 0 ||
      listen(listening.get(), INT32_MAX) != 0) {
    return FileError("listen on", address.ToString());
  }
  if (address.path.empty()) {
    sockaddr_in6 bound = {};  // The port is in the same place for both families.
    socklen_t size = sizeof(bound);
    getsockname(listening.get(), reinterpret_cast<sockaddr*>(&bound), &size);
    address.port = ntohs(bound.sin6_port);
  }
  std::unique_ptr<Listener> listener(new Listener(std::move(listening), std::move(address)));
  int ends[2] = {};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
    return FileError("listen on", wanted.ToString());
  listener->stop_ = OwnSocket(ends[0], false);
  listener->stopped_ = OwnSocket(ends[1], false);
  return listener;
}

Listener::~Listener() {
  stopping_ = true;
  stop_ = Descriptor();
  if (thread_.joinable()) thread_.join();
  if (!address_.path.empty()) unlink(address_.path.c_str());
}

void Listener::Start(int spare, OnConnection on_connection) {
  thread_ = std::thread([this, spare, on_connection = std::move(on_connection)] {
    while (!stopping_) Accept(spare, on_connection);
  });
}

void Listener::Accept(int spare, const OnConnection& on_connection) {
  constexpr int kPauseMs = 100;
  if (starved_)
    starved_ = !LeavesSpare(Descriptor(fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0)).get(), spare);
  pollfd waiting[] = {{socket_.get(), POLLIN, 0}, {stopped_.get(), POLLIN, 0}};
  if (poll(waiting, 2, starved_ ? kPauseMs : -1) <= 0) return;
  const int connection = OwnSocket(accept(socket_.get(), nullptr, nullptr), false).Release();
  if (LeavesSpare(connection, spare)) {
    SetOption(connection, IPPROTO_TCP, TCP_NODELAY, 1);
    on_connection(socket_.get(), connection);
  } else if (connection >= 0) {
    starved_ = true;
    close(connection);
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
    starved_ = true;
    poll(nullptr, 0, kPauseMs);
  }
}

}  // namespace sameseed::server
