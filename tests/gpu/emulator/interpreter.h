// Running a kernel: warps of 32 lanes that diverge and meet again, and barriers that they wait at.
#ifndef SAMESEED_TESTS_GPU_EMULATOR_INTERPRETER_H_
#define SAMESEED_TESTS_GPU_EMULATOR_INTERPRETER_H_

#include <vector>

#include "tests/gpu/emulator/allocations.h"
#include "tests/gpu/emulator/ptx.h"

namespace sameseed::emulator {

struct Grid {
  uint32_t blocks = 1;
  uint32_t threads = kWarpSize;  // In each block: a whole number of warps.
};

// Runs the last block and the last warp first, since a GPU promises no order. Not thread-safe.
void RunKernel(const Kernel& kernel, Grid grid, const std::vector<uint8_t>& parameter, int device,
               const Allocations& allocations);

}  // namespace sameseed::emulator

#endif  // SAMESEED_TESTS_GPU_EMULATOR_INTERPRETER_H_
