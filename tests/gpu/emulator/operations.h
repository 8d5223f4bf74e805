// PTX's arithmetic, written from NVIDIA's manual of the instruction set. It shares no code with
// the kernels that it checks.
#ifndef SAMESEED_TESTS_GPU_EMULATOR_OPERATIONS_H_
#define SAMESEED_TESTS_GPU_EMULATOR_OPERATIONS_H_

#include <array>
#include <cstdint>
#include <string>

namespace sameseed::emulator {

inline constexpr uint32_t kWarpSize = 32;

// One register of a warp. A narrow value has zeros above it.
using Lanes = std::array<uint64_t, kWarpSize>;

// One bit for each lane.
using Mask = uint32_t;

// The numbers of an instruction's registers, in the order that PTX writes them.
using Operands = std::array<uint32_t, 5>;

// Sets the first operand from the others, in the lanes of the mask.
using Operation = void (*)(Lanes* registers, const Operands& operands, Mask mask);

// Null unless the whole opcode, such as "fma.rn.f32", is known. Approximate forms, forms that flush
// to zero and forms that ptxas may fuse are left out on purpose.
Operation FindOperation(const std::string& opcode);

}  // namespace sameseed::emulator

#endif  // SAMESEED_TESTS_GPU_EMULATOR_OPERATIONS_H_
