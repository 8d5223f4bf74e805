#include "tests/gpu/emulator/allocations.h"

#include <sys/mman.h>

#include <cstring>

#include "tests/gpu/emulator/stop.h"

namespace sameseed::emulator {

Allocation& Allocations::Add(uint64_t size, int device) {
  // The extra byte keeps neighbours apart, so that an overrun lands in no allocation.
  void* memory =
      mmap(nullptr, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) Stop("the host is out of memory");
  const auto start = reinterpret_cast<uint64_t>(std::memset(memory, 0xCD, size));
  return by_start_[start] = {start, size, device};
}

void Allocations::Remove(void* start) {
  const auto removed = by_start_.extract(reinterpret_cast<uint64_t>(start));
  if (removed.empty()) Stop("memory is freed twice");
  // This gives the pages back, but keeps their addresses.
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  if (mmap(start, removed.mapped().size + 1, PROT_NONE, flags, -1, 0) == MAP_FAILED)
    Stop("freed memory could not be unmapped");
}

const Allocation* Allocations::Find(uint64_t address) const {
  const auto after = by_start_.upper_bound(address);
  if (after == by_start_.begin()) return nullptr;
  const Allocation& before = std::prev(after)->second;
  return before.Holds(address, 1) ? &before : nullptr;
}

}  // namespace sameseed::emulator
