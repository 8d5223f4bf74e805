// The buffers that batches are made in and sent from.
#ifndef SAMESEED_SERVER_BUFFER_POOL_H_
#define SAMESEED_SERVER_BUFFER_POOL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/base/mutex.h"

namespace sameseed::server {

// A request is admitted with one buffer. To overlap making with sending it borrows more, from a
// fixed number that all requests share; stalled readers can use those up, but never stop anyone.
// Thread-safe. It must outlive its buffers.
class BufferPool {
 public:
  static constexpr uint64_t kBufferBytes = 512 << 10;

  explicit BufferPool(int64_t spare) : most_idle_(spare), spare_(spare) {}

  bool TryBorrow();
  void Return() { ++spare_; }

  // At most kBufferBytes. Null if memory has run out.
  std::shared_ptr<uint8_t> Take(uint64_t size);

 private:
  const size_t most_idle_;
  std::atomic<int64_t> spare_;
  absl::Mutex mutex_;
  std::vector<std::shared_ptr<uint8_t>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_BUFFER_POOL_H_
