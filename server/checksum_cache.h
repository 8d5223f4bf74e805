// Finished checksums, so that the ranks of a cluster pay for a model once between them.
#ifndef SAMESEED_SERVER_CHECKSUM_CACHE_H_
#define SAMESEED_SERVER_CHECKSUM_CACHE_H_

#include <array>
#include <cstdint>
#include <list>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "core/backend/checksum.h"
#include "core/base/mutex.h"
#include "core/spec/task.h"

namespace sameseed::server {

// When it is full, the checksum that was used longest ago goes. Thread-safe.
class ChecksumCache {
 public:
  using Key = std::array<uint8_t, 32>;

  struct Counts {
    uint64_t size = 0;
    uint64_t hits = 0;
    uint64_t misses = 0;
  };

  explicit ChecksumCache(uint64_t capacity) : capacity_(capacity) {}

  // A hash of all that the checksum depends on. Empty if computing it again is as quick.
  std::optional<Key> KeyOf(const Task& task) const;

  std::optional<Checksum> Find(const Key& key);
  void Put(const Key& key, const Checksum& checksum);

  // Lookups are counted apart from Find, since a request that has to wait looks twice.
  void Count(uint64_t hits, uint64_t misses);
  Counts counts() const;

 private:
  using Entries = std::list<std::pair<Key, Checksum>>;

  const uint64_t capacity_;
  mutable absl::Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // The latest first.
  absl::flat_hash_map<Key, Entries::iterator> places_ ABSL_GUARDED_BY(mutex_);
  Counts counts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_CHECKSUM_CACHE_H_
