// The memory that the emulated runtime has handed out. Its addresses are the host's own.
#ifndef SAMESEED_TESTS_GPU_EMULATOR_ALLOCATIONS_H_
#define SAMESEED_TESTS_GPU_EMULATOR_ALLOCATIONS_H_

#include <cstddef>
#include <cstdint>
#include <map>

namespace sameseed::emulator {

struct Allocation {
  static constexpr int kPinnedHost = -1;

  bool Holds(uint64_t address, uint64_t bytes) const {
    return address >= start && address + bytes <= start + size;
  }

  uint64_t start = 0;
  uint64_t size = 0;
  int device = kPinnedHost;
  bool live = true;  // Memory from a pool is not live until its stream gets to the allocation.
};

// Not thread-safe.
class Allocations {
 public:
  // The new memory is full of junk. No address is used twice, so a stale pointer stays invalid.
  Allocation& Add(uint64_t size, int device);
  void Remove(void* start);

  // Null for any other memory of the process.
  const Allocation* Find(uint64_t address) const;

  size_t count() const { return by_start_.size(); }

 private:
  std::map<uint64_t, Allocation> by_start_;
};

}  // namespace sameseed::emulator

#endif  // SAMESEED_TESTS_GPU_EMULATOR_ALLOCATIONS_H_
