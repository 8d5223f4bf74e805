// Every GPU kernel. Their bodies are plain functions, which also run on the host. Each thread of a
// tile calls Prepare and then Work, with a barrier after each, and then one calls Publish. Nothing
// else passes between threads but integer atomics, so no result depends on the launch shape, the
// warp width or timing.
#ifndef SAMESEED_CORE_BACKEND_GPU_KERNELS_H_
#define SAMESEED_CORE_BACKEND_GPU_KERNELS_H_

#include <array>

#include "core/backend/gpu/aligned_kernel.h"
#include "core/backend/gpu/general_kernel.h"

namespace sameseed::gpu {

template <typename... Kernels>
struct KernelList {
  // {Entry<Kernel>::kValue...}. A kernel's number is its place in such a table.
  template <template <typename> typename Entry>
  static constexpr auto Table() {
    return std::array{Entry<Kernels>::kValue...};
  }

  template <typename... More>
  KernelList<Kernels..., More...> operator+(KernelList<More...>) const;
};

template <Input kInput, Packing... kPackings>
using WithAndWithoutSums = KernelList<AlignedKernel<kInput, kPackings, false>...,
                                      AlignedKernel<kInput, kPackings, true>...>;

template <Input kInput>
using InEveryPacking =
    WithAndWithoutSums<kInput, Packing::kF32, Packing::kF64, Packing::kBf16, Packing::kF16,
                       Packing::kFp8, Packing::kScaledFp8, Packing::kScaledFp4,
                       Packing::kDividedFp8, Packing::kDividedFp4, Packing::kDividedI4>;

template <uint32_t... kSizes>
using WithAndWithoutSteps =
    KernelList<GeneralKernel<kSizes, false>..., GeneralKernel<kSizes, true>...>;

using AllKernels = decltype(InEveryPacking<Input::kUniform>() + InEveryPacking<Input::kNormal>() +
                            InEveryPacking<Input::kTruncatedNormal>() +
                            WithAndWithoutSums<Input::kBits, Packing::kRaw>() +
                            KernelList<AlignedKernel<Input::kPattern, Packing::kRaw, false>,
                                       AlignedKernel<Input::kMemory, Packing::kRaw, true>>() +
                            WithAndWithoutSteps<1, 2, 4, 8>());

template <typename Kernel>
struct KindOf {
  static constexpr KernelKind kValue = Kernel::kKind;
};

inline constexpr auto kKernelKinds = AllKernels::Table<KindOf>();

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_KERNELS_H_
