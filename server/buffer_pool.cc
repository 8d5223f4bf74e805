#include "server/buffer_pool.h"

#include <cstdlib>

#include "core/engine/batch.h"

namespace sameseed::server {

bool BufferPool::TryBorrow() {
  if (--spare_ >= 0) return true;
  ++spare_;
  return false;
}

std::shared_ptr<uint8_t> BufferPool::Take(uint64_t size) {
  if (size <= kBufferBytes / 8) return {static_cast<uint8_t*>(std::malloc(size + 1)), std::free};
  std::shared_ptr<uint8_t> memory;
  if (const MutexLock lock(mutex_); !idle_.empty()) {
    memory = std::move(idle_.back());
    idle_.pop_back();
  }
  if (memory == nullptr) memory = AllocateBuffer(kBufferBytes);
  uint8_t* address = memory.get();
  if (address == nullptr) return nullptr;
  return {address, [this, memory = std::move(memory)](uint8_t* /*address*/) mutable {
            const MutexLock lock(mutex_);
            if (idle_.size() < most_idle_) idle_.push_back(std::move(memory));
          }};
}

}  // namespace sameseed::server
