#include "tests/gpu/emulator/interpreter.h"

#include <bit>
#include <cfenv>
#include <cstring>
#include <map>
#include <set>

#include "tests/gpu/emulator/block_memory.h"
#include "tests/gpu/emulator/stop.h"

namespace sameseed::emulator {
namespace {

constexpr uint32_t kEnded = UINT32_MAX;

// The lanes that are at each place in the code.
using Places = std::map<uint32_t, Mask>;

class Warp {
 public:
  // `registers` is room for the kernel's.
  Warp(const Kernel& kernel, Lanes* registers, uint32_t block, uint32_t first_thread)
      : kernel_(kernel), registers_(registers), first_thread_(first_thread) {
    for (const auto& [number, value] : kernel.constants) registers[number].fill(value);
    registers[Kernel::kBlockIndex].fill(block);
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      registers[Kernel::kThreadIndex][lane] = first_thread + lane;
    }
  }

  // Runs until every lane has passed a barrier or has ended, and returns where they all are. The
  // lanes that are furthest behind go first, which is how those that diverged meet again.
  const Places& Advance(BlockMemory& memory) {
    Places ready = std::exchange(waiting_, {});
    while (!ready.empty()) {
      uint32_t place = ready.begin()->first;
      Mask lanes = ready.begin()->second;
      ready.erase(ready.begin());
      while (lanes != 0 && (ready.empty() || place < ready.begin()->first)) {
        const Instruction& instruction = kernel_.code.at(place++);
        const Mask active = lanes & Guard(instruction);
        if (active == 0) continue;
        if (instruction.kind == Instruction::kArithmetic) {
          instruction.operation(registers_, instruction.operands, active);
        } else if (instruction.kind < Instruction::kBranch) {
          Access(instruction, active, memory);
        } else if (instruction.kind != Instruction::kBranch) {
          waiting_[instruction.kind == Instruction::kBarrier ? place : kEnded] |= active;
          lanes &= ~active;
        } else if (active == lanes) {
          place = instruction.target;
        } else {
          ready[instruction.target] |= active;
          lanes &= ~active;
        }
      }
      if (lanes != 0) ready[place] |= lanes;
    }
    return waiting_;
  }

 private:
  Mask Guard(const Instruction& instruction) const {
    if (!instruction.guard) return ~Mask{0};
    Mask set = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      set |= static_cast<Mask>(registers_[*instruction.guard][lane] != 0) << lane;
    }
    return instruction.guard_value ? set : ~set;
  }

  static uint64_t Load(const uint8_t* bytes, uint32_t size) {
    return size == 8   ? *reinterpret_cast<const uint64_t*>(bytes)
           : size == 4 ? *reinterpret_cast<const uint32_t*>(bytes)
           : size == 2 ? *reinterpret_cast<const uint16_t*>(bytes)
                       : *bytes;
  }

  void Access(const Instruction& access, Mask lanes, BlockMemory& memory) {
    for (; lanes != 0; lanes &= lanes - 1) {
      const int lane = std::countr_zero(lanes);
      uint8_t* bytes = memory.Locate(access, registers_[access.address][lane] + access.offset,
                                     first_thread_ + lane);
      for (uint32_t i = 0; i < access.count; ++i, bytes += access.size) {
        uint64_t& value = registers_[access.operands[i]][lane];
        if (access.kind == Instruction::kStore) {
          std::memcpy(bytes, &value, access.size);
        } else if (access.kind == Instruction::kLoad) {
          value = Load(bytes, access.size);
        } else {
          Lanes pair[2] = {{Load(bytes, access.size)}, {registers_[access.operands[1]][lane]}};
          value = pair[0][0];
          access.operation(pair, {0, 0, 1}, 1);
          std::memcpy(bytes, pair[0].data(), access.size);
        }
      }
    }
  }

  const Kernel& kernel_;
  Lanes* const registers_;
  const uint32_t first_thread_;
  Places waiting_ = {{0, ~Mask{0}}};
};

void RunBlock(const Kernel& kernel, uint32_t block, uint32_t threads, BlockMemory memory) {
  static std::vector<Lanes>& registers = *new std::vector<Lanes>;
  registers.resize(std::max<size_t>(registers.size(), kernel.registers * threads / kWarpSize));
  std::vector<Warp> warps;
  for (uint32_t warp = threads / kWarpSize; warp-- > 0;) {
    warps.emplace_back(kernel, &registers[warp * kernel.registers], block, warp * kWarpSize);
  }
  for (std::set<uint32_t> reached; !reached.contains(kEnded); memory.PassBarrier()) {
    reached.clear();
    for (Warp& warp : warps) {
      for (const auto& [place, lanes] : warp.Advance(memory)) reached.insert(place);
    }
    if (reached.size() > 1) Stop("the threads of a block do not all reach the same barrier");
  }
}

}  // namespace

void RunKernel(const Kernel& kernel, Grid grid, const std::vector<uint8_t>& parameter, int device,
               const Allocations& allocations) {
  std::fenv_t callers;  // A GPU's arithmetic does not follow the host's rounding mode.
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  for (uint32_t block = grid.blocks; block-- > 0;) {
    RunBlock(kernel, block, grid.threads, {kernel, grid.threads, parameter, device, allocations});
  }
  std::fesetenv(&callers);
}

}  // namespace sameseed::emulator
