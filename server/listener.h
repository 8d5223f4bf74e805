// Accepts connections on gRPC's behalf. Its own listener stops for good the first time that the
// process has no descriptor left.
#ifndef SAMESEED_SERVER_LISTENER_H_
#define SAMESEED_SERVER_LISTENER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "core/base/file.h"
#include "core/net/address.h"

namespace sameseed::server {

// Thread-safe.
class Listener {
 public:
  // Is given the listening socket and a new connection, which it then owns.
  using OnConnection = std::function<void(int listening, int connection)>;

  // Listens on the first address that `wanted` resolves to.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(const HostPort& wanted);

  // Stops accepting, and removes a Unix socket's file.
  ~Listener();

  // In numbers, with the port that was picked.
  const HostPort& address() const { return address_; }

  // Accepts on a thread of its own. A connection that would leave the process fewer than `spare`
  // descriptors is closed at once, which sends its client elsewhere.
  void Start(int spare, OnConnection on_connection);

  // Whether connections are being turned away for want of descriptors.
  bool starved() const { return starved_; }

 private:
  Listener(Descriptor socket, HostPort address)
      : socket_(std::move(socket)), address_(std::move(address)) {}

  void Accept(int spare, const OnConnection& on_connection);

  const Descriptor socket_;
  // Closing the first of this pair makes the second readable, which wakes the thread.
  Descriptor stop_;
  Descriptor stopped_;
  const HostPort address_;
  std::atomic<bool> starved_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_LISTENER_H_
