// The CUDA code that the GPU check measures and compares with. Each throws on a CUDA error.
#ifndef SAMESEED_TESTS_GPU_PEERS_H_
#define SAMESEED_TESTS_GPU_PEERS_H_

#include <cstddef>
#include <cstdint>

#include "core/format/distribution.h"

namespace sameseed::test {

// The values of `count` consecutive words, computed on GPU 0 and copied to the host.
void GpuValues(const format::Distribution& distribution, uint32_t first_word, uint32_t count,
               float* out);

// What curand() gives after curand_init(seed, stream, offset), copied to the host.
void CurandWords(uint64_t seed, uint64_t stream, uint64_t offset, uint32_t count, uint32_t* out);

// Fills device memory with cuRAND's Philox normals, on the default stream. Returns which way: the
// library if it can be loaded, else the header-only device API.
const char* CurandNormals(float* device, size_t count);

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_GPU_PEERS_H_
