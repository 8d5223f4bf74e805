// Decides which requests run, which wait and which are turned away, so that memory stays bounded.
#ifndef SAMESEED_SERVER_ADMISSION_H_
#define SAMESEED_SERVER_ADMISSION_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/mutex.h"

namespace sameseed::server {

// Thread-safe. It must outlive its tickets.
class Admission {
 public:
  struct Limits {
    uint64_t memory = uint64_t{2} << 30;
    uint64_t active = 384;
    uint64_t queued = 4096;
  };

  struct Load {
    uint64_t memory = 0;
    uint64_t active = 0;
    uint64_t queued = 0;
  };

  // A request's place: first in the queue, then among the active. Destroying it gives that up.
  class Ticket;

  explicit Admission(const Limits& limits) : limits_(limits) {}

  // Takes in a request of `size` bytes that has yet to be read. Null if the server is full.
  std::shared_ptr<Ticket> Arrive(uint64_t size);

  enum class Decision : uint8_t {
    kRun,
    kWait,      // `admitted` will be called, with no lock held, unless the ticket goes first.
    kFull,      // Worth another try later.
    kTooLarge,  // It could never fit.
  };

  // Asks for the memory that the request needs while it runs. Requests run in the order that they
  // asked, except that small ones, which end within a turn or two, have room kept for them.
  // An active ticket may ask again, for more or less. If that does not fit, it gives up what it has
  // and waits at the head of the queue.
  Decision Request(Ticket& ticket, uint64_t memory, bool small, std::function<void()> admitted);

  // Gives an active ticket this much in all, if that fits at once. It is for a request that has
  // state to keep, and so cannot wait. Otherwise the ticket keeps what it has.
  Decision Resize(Ticket& ticket, uint64_t memory);

  // The most that one request may ask for.
  uint64_t most_memory() const { return limits_.memory - 2 * reserve(); }

  Load load() const;

 private:
  // An eighth of the memory is for requests that wait, and an eighth for small ones.
  uint64_t reserve() const { return limits_.memory / 8; }
  bool Fits(uint64_t memory, bool small) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Activate(Ticket& ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deactivate(Ticket& ticket) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns what to call, without the lock, for those that now fit.
  std::vector<std::function<void()>> AdmitWaiting() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Leave(Ticket& ticket);

  const Limits limits_;
  mutable absl::Mutex mutex_;
  std::list<Ticket*> waiting_ ABSL_GUARDED_BY(mutex_);
  uint64_t arrived_ ABSL_GUARDED_BY(mutex_) =
      0;  // Tickets that are not active, whether or not they have asked yet.
  uint64_t arrived_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t active_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t active_memory_ ABSL_GUARDED_BY(mutex_) = 0;
};

class Admission::Ticket {
 public:
  Ticket(Admission& admission, uint64_t size) : admission_(admission), size_(size) {}
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() { admission_.Leave(*this); }

 private:
  friend class Admission;

  Admission& admission_;
  const uint64_t size_;
  uint64_t memory_ = 0;
  bool active_ = false;
  std::function<void()> admitted_;  // Set while it waits.
  std::list<Ticket*>::iterator place_;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_ADMISSION_H_
