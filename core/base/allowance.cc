#include "core/base/allowance.h"

#include "core/base/arithmetic.h"

namespace sameseed {
namespace {

thread_local Allowance* current = nullptr;

}  // namespace

Allowance::Allowance(uint64_t bytes, const std::atomic<bool>& cancelled)
    : bytes_(bytes), cancelled_(cancelled) {
  current = this;
}

Allowance::~Allowance() { current = nullptr; }

absl::Status Allowance::Charge(uint64_t bytes) {
  if (current == nullptr) return absl::OkStatus();
  if (current->cancelled_) return absl::CancelledError();
  current->spent_ = SaturatingAdd(current->spent_, bytes);
  if (current->spent_ <= current->bytes_) return absl::OkStatus();
  return absl::ResourceExhaustedError("it takes too much memory to read");
}

}  // namespace sameseed
