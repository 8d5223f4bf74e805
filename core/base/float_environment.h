// Protects the arithmetic from a host process that has changed the floating-point environment.
#ifndef SAMESEED_CORE_BASE_FLOAT_ENVIRONMENT_H_
#define SAMESEED_CORE_BASE_FLOAT_ENVIRONMENT_H_

#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"

namespace sameseed {
namespace internal {
void RunInDefaultFloatEnvironment(absl::FunctionRef<void()> work);
}  // namespace internal

// Returns work(), during which this thread rounds to nearest, keeps subnormals and traps nothing.
// oneTBB copies a caller's environment to its workers, so every unit of work needs its own.
//
// This is not a scoped guard, because compilers move arithmetic past a guard's destructor. They
// cannot move it out of a function that is called from another translation unit.
template <typename Work>
auto InDefaultFloatEnvironment(Work work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    internal::RunInDefaultFloatEnvironment(work);
  } else {
    std::optional<decltype(work())> result;
    internal::RunInDefaultFloatEnvironment([&] { result.emplace(work()); });
    return *std::move(result);
  }
}

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_FLOAT_ENVIRONMENT_H_
