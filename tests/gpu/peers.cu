#include <curand.h>
#include <curand_kernel.h>
#include <dlfcn.h>

#include <stdexcept>

#include "tests/gpu/peers.h"

namespace sameseed::test {
namespace {

void Must(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

// Runs launch(device memory) and copies that memory to `out`.
template <typename T, typename Launch>
void ToHost(T* out, size_t count, Launch launch) {
  T* device = nullptr;
  Must(cudaMalloc(&device, count * sizeof(T)));
  launch(device);
  Must(cudaGetLastError());
  Must(cudaMemcpy(out, device, count * sizeof(T), cudaMemcpyDeviceToHost));
  Must(cudaFree(device));
}

__device__ const format::QuantileTable kTable = format::kQuantileTable;

__global__ void Values(format::Distribution distribution, uint32_t first, uint32_t count,
                       float* out) {
  const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = ValueOf(kTable, distribution, first + i);
}

__global__ void Words(uint64_t seed, uint64_t stream, uint64_t offset, uint32_t count,
                      uint32_t* out) {
  curandStatePhilox4_32_10_t state;
  curand_init(seed, stream, offset, &state);
  for (uint32_t i = 0; i < count; ++i) out[i] = curand(&state);
}

__global__ void Normals(float4* out, size_t count) {
  const size_t thread = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  curandStatePhilox4_32_10_t state;
  curand_init(42, thread, 0, &state);
  for (size_t i = thread; i < count; i += size_t{gridDim.x} * blockDim.x)
    out[i] = curand_normal4(&state);
}

}  // namespace

void GpuValues(const format::Distribution& distribution, uint32_t first_word, uint32_t count,
               float* out) {
  ToHost(out, count, [&](float* device) {
    Values<<<(count + 255) / 256, 256>>>(distribution, first_word, count, device);
  });
}

void CurandWords(uint64_t seed, uint64_t stream, uint64_t offset, uint32_t count, uint32_t* out) {
  ToHost(out, count,
         [&](uint32_t* device) { Words<<<1, 1>>>(seed, stream, offset, count, device); });
}

const char* CurandNormals(float* device, size_t count) {
  static void* const library = dlopen("libcurand.so.10", RTLD_NOW);
  if (library == nullptr) {
    Normals<<<2048, 256>>>(reinterpret_cast<float4*>(device), count / 4);
    Must(cudaGetLastError());
    return "device API";
  }
  static const auto create =
      reinterpret_cast<decltype(&curandCreateGenerator)>(dlsym(library, "curandCreateGenerator"));
  static const auto generate =
      reinterpret_cast<decltype(&curandGenerateNormal)>(dlsym(library, "curandGenerateNormal"));
  static curandGenerator_t generator = nullptr;
  if ((generator == nullptr && create(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10) != 0) ||
      generate(generator, device, count, 0, 1) != 0) {
    throw std::runtime_error("cuRAND failed");
  }
  return "library";
}

}  // namespace sameseed::test
