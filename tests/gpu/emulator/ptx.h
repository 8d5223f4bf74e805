// Reading the PTX that nvcc writes. Anything that is not understood stops the process.
#ifndef SAMESEED_TESTS_GPU_EMULATOR_PTX_H_
#define SAMESEED_TESTS_GPU_EMULATOR_PTX_H_

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/gpu/emulator/operations.h"

namespace sameseed::emulator {

enum class Space : uint8_t { kGlobal, kShared, kLocal, kParameter };

struct Instruction {
  enum Kind : uint8_t { kArithmetic, kLoad, kStore, kAtomic, kBranch, kBarrier, kReturn };

  Kind kind = kArithmetic;
  int line = 0;
  std::optional<uint32_t> guard;  // A predicate, which must equal `guard_value`.
  bool guard_value = true;
  Operation operation = nullptr;  // For an atomic, what it does to the value in memory.
  Operands operands = {};         // Without the address, where there is one.
  uint32_t target = 0;            // Of a branch.

  // An access moves `count` values of `size` bytes, at the address in a register plus an offset.
  Space space = Space::kGlobal;
  uint32_t size = 0;
  uint32_t count = 1;
  uint32_t address = 0;
  int64_t offset = 0;
};

// A kernel has at most one variable in each space but the global one.
struct Variable {
  uint64_t address = 0;
  uint64_t size = 0;
};

struct Kernel {
  // The first registers.
  static constexpr uint32_t kThreadIndex = 0;
  static constexpr uint32_t kBlockIndex = 1;

  const Variable& In(Space space) const { return variables[static_cast<int>(space)]; }

  std::vector<Instruction> code;
  uint32_t registers = 2;
  std::vector<std::pair<uint32_t, uint64_t>> constants;  // Registers that hold immediate values.
  Variable variables[4];
  uint32_t most_threads = 1024;
};

// The part of a kernel's name that is the same for every compiler and every path of its source.
std::string StableName(const std::string& mangled);

// A file's kernels, by their StableName.
std::map<std::string, Kernel> LoadPtx(const std::string& path);

}  // namespace sameseed::emulator

#endif  // SAMESEED_TESTS_GPU_EMULATOR_PTX_H_
