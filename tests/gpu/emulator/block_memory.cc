#include "tests/gpu/emulator/block_memory.h"

#include "tests/gpu/emulator/stop.h"

namespace sameseed::emulator {

BlockMemory::BlockMemory(const Kernel& kernel, uint32_t threads, std::vector<uint8_t> parameter,
                         int device, const Allocations& allocations)
    : kernel_(kernel),
      device_(device),
      allocations_(allocations),
      parameter_(std::move(parameter)),
      local_(kernel.In(Space::kLocal).size * threads, 0xCD),
      shared_(kernel.In(Space::kShared).size),
      shared_words_((shared_.size() + 3) / 4) {}

uint8_t* BlockMemory::Locate(const Instruction& access, uint64_t address, uint32_t thread) {
  const auto check = [&](const char* fault) {
    if (fault == nullptr) return;
    Stop(fault + (" at line " + std::to_string(access.line)) + ", in thread " +
         std::to_string(thread));
  };
  const uint64_t bytes = access.size * access.count;
  if ((address & (bytes - 1)) != 0) check("a misaligned address");
  if (access.space == Space::kGlobal) {
    check(CheckGlobal(address, bytes));
    return reinterpret_cast<uint8_t*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  if (access.space == Space::kShared) address &= UINT32_MAX;  // These addresses wrap at 32 bits.
  const Variable& variable = kernel_.In(access.space);
  const uint64_t offset = address - variable.address;
  if (offset > variable.size || offset + bytes > variable.size) check("an address out of bounds");
  if (access.space == Space::kParameter) return &parameter_[offset];
  if (access.space == Space::kLocal) return &local_[thread * variable.size + offset];
  for (uint64_t word = offset / 4; 4 * word < offset + bytes; ++word) {
    check(CheckShared(access.kind, shared_words_[word], thread));
  }
  return &shared_[offset];
}

const char* BlockMemory::CheckGlobal(uint64_t address, uint64_t bytes) {
  if (last_used_.Holds(address, bytes)) return nullptr;
  const Allocation* found = allocations_.Find(address);
  if (found == nullptr || !found->live)
    return "an address that is not allocated, or has been freed,";
  if (!found->Holds(address, bytes)) return "an address out of bounds";
  if (found->device != device_ && found->device != Allocation::kPinnedHost)
    return "another GPU's memory";
  last_used_ = *found;
  return nullptr;
}

const char* BlockMemory::CheckShared(Instruction::Kind kind, Word& word, uint32_t thread) const {
  if (kind != Instruction::kStore && word.writers.phase < 0)
    return "a read of shared memory that nobody wrote";
  if (word.writers.IncludeOthers(phase_, thread) ||
      (kind != Instruction::kLoad && word.readers.IncludeOthers(phase_, thread)) ||
      (kind != Instruction::kAtomic && word.atomics.IncludeOthers(phase_, thread))) {
    return "a race in shared memory";
  }
  Users& users = kind == Instruction::kLoad    ? word.readers
                 : kind == Instruction::kStore ? word.writers
                                               : word.atomics;
  users.Add(phase_, thread);
  return nullptr;
}

}  // namespace sameseed::emulator
