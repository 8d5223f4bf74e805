// Protects the arithmetic from a host process that has changed the floating-point environment.
#ifndef SAMESEED_CORE_BASE_FLOAT_ENVIRONMENT_H_
#define SAMESEED_CORE_BASE_FLOAT_ENVIRONMENT_H_

#include <cfenv>

namespace sameseed {

// While alive, this thread rounds to nearest, keeps subnormals and traps nothing. oneTBB copies a
// caller's environment to its workers, so every unit of work needs its own.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    if (!changes_) return;
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() {
    if (changes_) std::fesetenv(&saved_);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  // On x86-64 the library's calls are slow, since they also load the x87 unit, which is not used.
  static bool IsKnownToBeDefault() {
#if defined(__x86_64__)
    return (__builtin_ia32_stmxcsr() & 0xFFC0) == 0x1F80;
#else
    return false;
#endif
  }

  const bool changes_ = !IsKnownToBeDefault();
  std::fenv_t saved_ = {};
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_FLOAT_ENVIRONMENT_H_
