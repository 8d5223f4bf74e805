#include "server/checksum_cache.h"

#include "core/base/sha256.h"
#include "core/plan/work.h"
#include "proto/request_writer.h"

namespace sameseed::server {

std::optional<ChecksumCache::Key> ChecksumCache::KeyOf(const Task& task) const {
  constexpr uint64_t kWorkOfAKey = 4096;
  if (capacity_ == 0 || WorkOf({&task, 1}) < kWorkOfAKey + 4 * task.plan->size_bound())
    return std::nullopt;
  return Sha256(wire::SerializeRequest(wire::Method::kChecksum, {&task, 1}, 0, 0));
}

std::optional<Checksum> ChecksumCache::Find(const Key& key) {
  const MutexLock lock(mutex_);
  const auto found = places_.find(key);
  if (found == places_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void ChecksumCache::Put(const Key& key, const Checksum& checksum) {
  const MutexLock lock(mutex_);
  if (const auto old = places_.find(key); old != places_.end()) entries_.erase(old->second);
  places_[key] = entries_.insert(entries_.begin(), {key, checksum});
  if (entries_.size() <= capacity_) return;
  places_.erase(entries_.back().first);
  entries_.pop_back();
}

void ChecksumCache::Count(uint64_t hits, uint64_t misses) {
  const MutexLock lock(mutex_);
  counts_.hits += hits;
  counts_.misses += misses;
}

ChecksumCache::Counts ChecksumCache::counts() const {
  const MutexLock lock(mutex_);
  return {entries_.size(), counts_.hits, counts_.misses};
}

}  // namespace sameseed::server
