// Runs the known answers on every CPU target, in several floating-point environments. It needs no
// test framework, so it is what gets built with other compilers and for other processors.
#include <cfenv>
#include <cstdio>
#include <string>

#include "core/engine/selftest.h"
#include "tests/support/hostile_environment.h"

int main() {
  using namespace sameseed;
  int passed = 0;
  int failed = 0;
  for (const int rounding : {FE_UPWARD, FE_TONEAREST, FE_TOWARDZERO}) {
    for (const CpuKernels* kernels : AvailableKernels()) {
      const test::HostileEnvironment environment(rounding, /*flush=*/rounding != FE_TONEAREST);
      const SelfTestResult result = SelfTest(*kernels, nullptr, SelfTestDepth::kFull);
      ++(result.status.ok() && result.answers > 0 ? passed : failed);
      std::printf("%s, rounding mode %d: %zu answers, %s\n", result.backend.c_str(), rounding,
                  result.answers, result.status.ToString().c_str());
    }
  }
  std::printf("answers: %d passed, %d failed\n", passed, failed);
  return failed == 0 ? 0 : 1;
}
