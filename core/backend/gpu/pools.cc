#include "core/backend/gpu/pools.h"

#include <algorithm>

#include "core/base/status.h"

namespace sameseed::gpu {
namespace {

// How much pinned memory of one size a stream may tie up before the host waits for it.
constexpr size_t kMostBytesInFlight = 16 << 20;

}  // namespace

absl::Status StatusOf(const Device& device, const Error& error) {
  if (error.empty()) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(device.name(), ": ", error));
}

PinnedPool::~PinnedPool() {
  for (const Block& block : blocks_) {
    device_.WaitFor(block.done);
    device_.FreeEvent(block.done);
    device_.Free(Memory::kPinnedHost, block.bytes);
  }
}

absl::StatusOr<PinnedPool::Loan> PinnedPool::Lend(size_t size, Stream stream) {
  size = size <= kSmall ? kSmall : size <= kMedium ? kMedium : std::max(size, kLarge);
  SAMESEED_ASSIGN_OR_RETURN(Block* const lent, Take(size, stream));
  lent->stream = stream;
  return Loan(lent, [this](Block* block) {
    // Without the event, nothing would say when the block is free, so it is not lent again.
    if (!device_.Record(block->done, block->stream).empty()) return;
    const MutexLock lock(mutex_);
    returned_.push_back(block);
  });
}

absl::StatusOr<PinnedPool::Block*> PinnedPool::Take(size_t size, Stream stream) {
  MutexLock lock(mutex_);
  auto oldest = returned_.end();  // Of the blocks that this stream still uses.
  size_t in_flight = 0;
  for (auto each = returned_.begin(); each != returned_.end(); ++each) {
    Block* const block = *each;
    if (block->size != size) continue;
    if (block->stream == stream && in_flight > 0) {
      in_flight += size;  // It is behind one that has not passed.
    } else if (device_.HasPassed(block->done)) {
      returned_.erase(each);
      return block;
    } else if (block->stream == stream) {
      oldest = each;
      in_flight = size;
    }
  }
  if (in_flight >= kMostBytesInFlight) {
    Block* const block = *oldest;
    returned_.erase(oldest);
    lock.Unlock();
    SAMESEED_RETURN_IF_ERROR(StatusOf(device_, device_.WaitFor(block->done)));
    return block;
  }
  Event done = nullptr;
  void* bytes = nullptr;
  SAMESEED_RETURN_IF_ERROR(StatusOf(device_, device_.NewEvent(&done)));
  if (const Error error = device_.Allocate(Memory::kPinnedHost, size, &bytes); !error.empty()) {
    device_.FreeEvent(done);
    return StatusOf(device_, error);
  }
  return &blocks_.emplace_back(Block{static_cast<uint8_t*>(bytes), size, done});
}

StreamPool::~StreamPool() {
  for (const Stream stream : idle_) device_.FreeStream(stream);
}

absl::StatusOr<StreamPool::Loan> StreamPool::Lend() {
  Stream lent = nullptr;
  if (const MutexLock lock(mutex_); !idle_.empty()) {
    lent = idle_.back();
    idle_.pop_back();
  }
  if (lent == nullptr) SAMESEED_RETURN_IF_ERROR(StatusOf(device_, device_.NewStream(&lent)));
  return Loan(lent, [this](Stream stream) {
    const MutexLock lock(mutex_);
    idle_.push_back(stream);
  });
}

}  // namespace sameseed::gpu
