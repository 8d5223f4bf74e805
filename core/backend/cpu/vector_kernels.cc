// Compiles the vector kernels once for each instruction set, and finds those that can run here.
#include "absl/strings/ascii.h"
#include "core/backend/cpu/kernels.h"
#include "core/base/status.h"
#include "core/base/text.h"

#if defined(__x86_64__)
// Before AVX2 there is no fused multiply-add, and Highway's stand-in rounds twice.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_AVX3 | HWY_EMU128 | HWY_SCALAR))
#define HWY_COMPILE_ALL_ATTAINABLE
#else
#define HWY_COMPILE_ONLY_STATIC  // NEON is part of every aarch64 processor.
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backend/cpu/vector_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || (HWY_ARCH_ARM_A64 && !HWY_HAVE_SCALABLE)
#include "core/backend/cpu/reflect-inl.h"
#include "core/backend/cpu/round-inl.h"
#include "core/backend/cpu/scale-inl.h"
#include "core/backend/cpu/statistics-inl.h"
#include "core/backend/cpu/steps-inl.h"
#include "core/backend/cpu/words-inl.h"
// These build on those above.
#include "core/backend/cpu/consecutive-inl.h"
#include "core/backend/cpu/values-inl.h"

namespace sameseed::HWY_NAMESPACE {
constexpr CpuKernels kKernels = {
    HWY_ARCH_ARM_A64 ? "neon" : (HWY_TARGET == HWY_AVX2 ? "avx2" : "avx512"),
    Words,
    ScatteredWords,
    TransposedWords,
    Values<AsF32>,
    Bf16Values,
    Round,
    Scale,
    ScalesOf,
    Extremes,
    RunExtremes,
    StepRunner::Run,
    Reflect,
    MomentsOf,
    BinsOf,
};
}  // namespace sameseed::HWY_NAMESPACE
#endif

#if HWY_ONCE
namespace sameseed {

std::vector<const CpuKernels*> AvailableKernels() {
  std::vector<const CpuKernels*> available;
#if HWY_ARCH_X86_64
  // Not hwy::SupportedTargets: loading its library calibrates a timer, for milliseconds.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  if (avx2 && avx512) available.push_back(&N_AVX3::kKernels);
  if (avx2) available.push_back(&N_AVX2::kKernels);
#elif HWY_ARCH_ARM_A64 && !HWY_HAVE_SCALABLE
  available.push_back(&HWY_NAMESPACE::kKernels);
#endif
  available.push_back(&ScalarKernels());
  return available;
}

absl::StatusOr<const CpuKernels*> KernelsFor(absl::string_view target) {
  const std::string wanted = absl::AsciiStrToLower(target);
  const std::vector<absl::string_view> known = {"scalar", "avx2", "avx512", "neon"};
  if (std::find(known.begin(), known.end(), wanted) == known.end()) {
    return BadInput(UnknownName("CPU target", target, known));
  }
  std::string others;
  for (const CpuKernels* kernels : AvailableKernels()) {
    if (kernels->target == wanted) return kernels;
    absl::StrAppend(&others, others.empty() ? "" : ", ", kernels->target);
  }
  return absl::UnavailableError(
      absl::StrCat("this processor cannot run ", wanted, "; it can run ", others));
}

}  // namespace sameseed
#endif
