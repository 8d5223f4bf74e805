#include "core/base/float_environment.h"

#include <cfenv>

#include "absl/cleanup/cleanup.h"

namespace sameseed::internal {
namespace {

// On x86-64 the library's calls are slow, since they also load the x87 unit, which is not used.
bool IsKnownToBeDefault() {
#if defined(__x86_64__)
  return (__builtin_ia32_stmxcsr() & 0xFFC0) == 0x1F80;
#else
  return false;
#endif
}

}  // namespace

__attribute__((noinline)) void RunInDefaultFloatEnvironment(absl::FunctionRef<void()> work) {
  asm volatile("" : : "r"(&work) : "memory");  // Even link-time optimization cannot see through it.
  if (IsKnownToBeDefault()) return work();
  std::fenv_t saved = {};
  std::fegetenv(&saved);
  std::fesetenv(FE_DFL_ENV);
  const absl::Cleanup restore = [&] { std::fesetenv(&saved); };
  work();
}

}  // namespace sameseed::internal
