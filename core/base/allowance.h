// Bounds the memory that reading and planning take on one thread, for a server that does not trust
// its requests. Readers charge for what they are about to build; without an allowance that is free.
#ifndef SAMESEED_CORE_BASE_ALLOWANCE_H_
#define SAMESEED_CORE_BASE_ALLOWANCE_H_

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"

namespace sameseed {

// An allowance applies to the thread that made it, until it is destroyed.
class Allowance {
 public:
  Allowance(uint64_t bytes, const std::atomic<bool>& cancelled);
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance();

  // Fails once this thread's allowance is exceeded or cancelled. Readers may reword that error, so
  // the owner should go by `spent`.
  static absl::Status Charge(uint64_t bytes);

  // Including the charge that exceeded it.
  uint64_t spent() const { return spent_; }

 private:
  const uint64_t bytes_;
  const std::atomic<bool>& cancelled_;
  uint64_t spent_ = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_ALLOWANCE_H_
