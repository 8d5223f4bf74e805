// What every generator must do, on any device, in this process or across a network. Each check
// returns its first failure, so that the self-contained GPU check can run them too.
#ifndef SAMESEED_TESTS_SUPPORT_CONFORMANCE_H_
#define SAMESEED_TESTS_SUPPORT_CONFORMANCE_H_

#include <cstdint>

#include "core/engine/engine.h"

namespace sameseed::test {

// With and without bytes.
absl::Status CheckKnownAnswers(Generator& generator);

// Random specs and slices, all in one request, against the reference's bytes and checksums.
absl::Status CheckRandomSlices(Generator& generator, uint64_t seed, int count);

// The same for random slices of random layouts.
absl::Status CheckRandomLayouts(Generator& generator, uint64_t seed, int count);

// The shares of random partitions add up to the whole tensor's CRC, scales included.
absl::Status CheckRandomPartitions(Generator& generator, uint64_t seed, int count);

// Statistics equal those of one CPU thread, to the last bit.
absl::Status CheckStatistics(Generator& generator, uint64_t seed, int count);

// Random slices written to, and hashed in, the memory of `device`, which is the engine's GPU 0.
absl::Status CheckDeviceMemory(Engine& engine, const Hardware& hardware, gpu::Id id, uint64_t seed,
                               int count);

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_CONFORMANCE_H_
