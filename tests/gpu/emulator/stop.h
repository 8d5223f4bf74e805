// How the emulated GPU reports a fault in the code that it runs.
#ifndef SAMESEED_TESTS_GPU_EMULATOR_STOP_H_
#define SAMESEED_TESTS_GPU_EMULATOR_STOP_H_

#include <cstdio>
#include <cstdlib>
#include <string>

namespace sameseed::emulator {

inline constexpr int kFaultStatus = 99;

// Ends the process, so that no fallback to the CPU can hide the fault.
[[noreturn]] inline void Stop(const std::string& fault) {
  std::fprintf(stderr, "emulated GPU: %s\n", fault.c_str());
  std::_Exit(kFaultStatus);
}

}  // namespace sameseed::emulator

#endif  // SAMESEED_TESTS_GPU_EMULATOR_STOP_H_
