// Naming GPUs, and loading the plug-in that has a vendor's runtime.
#ifndef SAMESEED_CORE_BACKEND_GPU_RUNTIMES_H_
#define SAMESEED_CORE_BACKEND_GPU_RUNTIMES_H_

#include <compare>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/backend/gpu/device.h"

namespace sameseed::gpu {

enum class Api : uint8_t { kCuda, kHip };

inline constexpr Api kApis[] = {Api::kCuda, Api::kHip};

// "cuda" or "hip".
absl::string_view Name(Api api);

// One GPU of this machine. A bare number is one of CUDA's.
struct Id {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Id(int ordinal, Api api = Api::kCuda) : api(api), ordinal(ordinal) {}

  auto operator<=>(const Id&) const = default;  // NOLINT(modernize-use-nullptr)

  // Such as "cuda:0".
  std::string name() const;

  Api api;
  int ordinal;
};

// UNAVAILABLE, saying why, if the vendor's driver or the plug-in is missing. The plug-in is loaded
// only where the driver is, and is never unloaded. Thread-safe.
absl::StatusOr<Runtime*> LoadRuntime(Api api);

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_RUNTIMES_H_
