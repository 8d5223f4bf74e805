#include "core/backend/gpu/runtimes.h"

#include <dlfcn.h>

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace sameseed::gpu {
namespace {

// CUDA's runtime is inside its plug-in, and needs only the driver. HIP's plug-in takes its symbols
// from whichever release of ROCm is loaded here, so one build serves ROCm 6 and 7.
bool LoadDriver(Api api) {
  const std::vector<const char*> names =
      api == Api::kCuda ? std::vector{"libcuda.so.1"}
                        : std::vector{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so",
                                      "/opt/rocm/lib/libamdhip64.so"};
  const int flags = RTLD_LAZY | (api == Api::kHip ? RTLD_GLOBAL : RTLD_LOCAL);
  // A copy that a framework has already loaded comes first, since it owns the framework's memory.
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const char* name : names) {
      if (dlopen(name, flags | only_if_loaded) != nullptr) return true;
    }
  }
  return false;
}

}  // namespace

absl::string_view Name(Api api) { return api == Api::kCuda ? "cuda" : "hip"; }

std::string Id::name() const { return absl::StrCat(Name(api), ":", ordinal); }

absl::StatusOr<Runtime*> LoadRuntime(Api api) {
  if (!LoadDriver(api)) {
    return absl::UnavailableError(api == Api::kCuda ? "no GPU driver is installed"
                                                    : "ROCm is not installed");
  }
  // The program's run path leads to it. Its name has the version, since it shares our structs.
  const std::string file = absl::StrCat("libsameseed-", Name(api), "-" SAMESEED_VERSION ".so");
  void* plugin = dlopen(file.c_str(), RTLD_NOW);
  void* entry = plugin != nullptr ? dlsym(plugin, "sameseed_gpu_runtime") : nullptr;
  if (entry != nullptr) return reinterpret_cast<decltype(&sameseed_gpu_runtime)>(entry)();
  return absl::UnavailableError(absl::StrCat("its plug-in did not load (", dlerror(),
                                             "); a build has it only with SAMESEED_",
                                             absl::AsciiStrToUpper(Name(api)), "=ON"));
}

}  // namespace sameseed::gpu
