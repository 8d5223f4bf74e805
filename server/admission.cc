#include "server/admission.h"

#include <utility>
#include <vector>

namespace sameseed::server {

std::shared_ptr<Admission::Ticket> Admission::Arrive(uint64_t size) {
  const MutexLock lock(mutex_);
  // The active limit counts twice, since small requests have that many places of their own.
  if (arrived_ + active_ >= limits_.queued + 2 * limits_.active ||
      (arrived_ > 0 && arrived_bytes_ + size > reserve())) {
    return nullptr;
  }
  ++arrived_;
  arrived_bytes_ += size;
  return std::make_shared<Ticket>(*this, size);
}

bool Admission::Fits(uint64_t memory, bool small) const {
  return active_ < limits_.active * (small ? 2 : 1) &&
         active_memory_ + memory <= most_memory() + (small ? reserve() : 0);
}

void Admission::Activate(Ticket& ticket) {
  --arrived_;
  arrived_bytes_ -= ticket.size_;
  ++active_;
  active_memory_ += ticket.memory_;
  ticket.active_ = true;
}

void Admission::Deactivate(Ticket& ticket) {
  ++arrived_;
  arrived_bytes_ += ticket.size_;
  --active_;
  active_memory_ -= ticket.memory_;
  ticket.active_ = false;
}

std::vector<std::function<void()>> Admission::AdmitWaiting() {
  std::vector<std::function<void()>> admitted;
  for (; !waiting_.empty() && Fits(waiting_.front()->memory_, false); waiting_.pop_front()) {
    Activate(*waiting_.front());
    admitted.push_back(std::exchange(waiting_.front()->admitted_, nullptr));
  }
  return admitted;
}

Admission::Decision Admission::Request(Ticket& ticket, uint64_t memory, bool small,
                                       std::function<void()> admitted) {
  if (memory > most_memory()) return Decision::kTooLarge;
  MutexLock lock(mutex_);
  const bool again = ticket.active_;
  const bool shrinks = again && memory <= ticket.memory_;
  if (again) Deactivate(ticket);
  ticket.memory_ = memory;
  if (shrinks || ((small || again || waiting_.empty()) && Fits(memory, small))) {
    Activate(ticket);
    const std::vector<std::function<void()>> others = AdmitWaiting();
    lock.Unlock();
    for (const std::function<void()>& call : others) call();
    return Decision::kRun;
  }
  if (!again && waiting_.size() >= limits_.queued) return Decision::kFull;
  ticket.admitted_ = std::move(admitted);
  ticket.place_ = waiting_.insert(again ? waiting_.begin() : waiting_.end(), &ticket);
  return Decision::kWait;
}

Admission::Decision Admission::Resize(Ticket& ticket, uint64_t memory) {
  if (memory > most_memory()) return Decision::kTooLarge;
  MutexLock lock(mutex_);
  const uint64_t others = active_memory_ - ticket.memory_;
  if (memory > ticket.memory_ && others + memory > most_memory()) return Decision::kFull;
  ticket.memory_ = memory;
  active_memory_ = others + memory;
  const std::vector<std::function<void()>> admitted = AdmitWaiting();
  lock.Unlock();
  for (const std::function<void()>& call : admitted) call();
  return Decision::kRun;
}

void Admission::Leave(Ticket& ticket) {
  MutexLock lock(mutex_);
  if (ticket.active_) Deactivate(ticket);
  --arrived_;
  arrived_bytes_ -= ticket.size_;
  if (ticket.admitted_) waiting_.erase(ticket.place_);
  const std::vector<std::function<void()>> admitted = AdmitWaiting();
  lock.Unlock();
  for (const std::function<void()>& call : admitted) call();
}

Admission::Load Admission::load() const {
  const MutexLock lock(mutex_);
  return {active_memory_ + arrived_bytes_, active_, waiting_.size()};
}

}  // namespace sameseed::server
