// What one block of threads can address, with every access checked.
#ifndef SAMESEED_TESTS_GPU_EMULATOR_BLOCK_MEMORY_H_
#define SAMESEED_TESTS_GPU_EMULATOR_BLOCK_MEMORY_H_

#include <vector>

#include "tests/gpu/emulator/allocations.h"
#include "tests/gpu/emulator/ptx.h"

namespace sameseed::emulator {

class BlockMemory {
 public:
  BlockMemory(const Kernel& kernel, uint32_t threads, std::vector<uint8_t> parameter, int device,
              const Allocations& allocations);

  // Where an access's bytes are. It stops the process if they are misaligned, out of bounds, freed
  // or on another GPU, or if they are shared and the access races or reads what nobody wrote.
  uint8_t* Locate(const Instruction& access, uint64_t address, uint32_t thread);

  // Accesses on different sides of a barrier do not race.
  void PassBarrier() { ++phase_; }

 private:
  // Which threads have used a word of shared memory in one way, since the last barrier.
  struct Users {
    static constexpr uint32_t kSeveral = UINT32_MAX;

    bool IncludeOthers(int now, uint32_t self) const { return phase == now && thread != self; }
    void Add(int now, uint32_t self) { *this = {now, IncludeOthers(now, self) ? kSeveral : self}; }

    int phase = -1;
    uint32_t thread = 0;
  };

  struct Word {
    Users readers;
    Users writers;
    Users atomics;
  };

  // These return what is wrong, or null.
  const char* CheckGlobal(uint64_t address, uint64_t bytes);
  const char* CheckShared(Instruction::Kind kind, Word& word, uint32_t thread) const;

  const Kernel& kernel_;
  const int device_;
  const Allocations& allocations_;
  Allocation last_used_;
  std::vector<uint8_t> parameter_;
  std::vector<uint8_t> local_;
  std::vector<uint8_t> shared_;
  std::vector<Word> shared_words_;
  int phase_ = 0;
};

}  // namespace sameseed::emulator

#endif  // SAMESEED_TESTS_GPU_EMULATOR_BLOCK_MEMORY_H_
