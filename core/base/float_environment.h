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
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_ = {};
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_FLOAT_ENVIRONMENT_H_
