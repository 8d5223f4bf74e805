// The floating-point environment of a host process that was built with fast-math, or worse.
#ifndef SAMESEED_TESTS_SUPPORT_HOSTILE_ENVIRONMENT_H_
#define SAMESEED_TESTS_SUPPORT_HOSTILE_ENVIRONMENT_H_

#include <cfenv>
#include <cstdint>

namespace sameseed::test {

class HostileEnvironment {
 public:
  HostileEnvironment(int rounding, bool flush) {
    std::fegetenv(&saved_);
    std::fesetround(rounding);
    if (!flush) return;
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);  // FTZ and DAZ.
#else
    uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
  }

  HostileEnvironment(const HostileEnvironment&) = delete;
  HostileEnvironment& operator=(const HostileEnvironment&) = delete;
  ~HostileEnvironment() { std::fesetenv(&saved_); }

  static bool Flushes() {
    volatile float tiny = 1e-38F;
    tiny = tiny / 16;
    return tiny == 0;
  }

 private:
  std::fenv_t saved_ = {};
};

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_HOSTILE_ENVIRONMENT_H_
