// Short ways for tests to ask for tensors. They throw on errors that a test does not expect.
#ifndef SAMESEED_TESTS_SUPPORT_REQUESTS_H_
#define SAMESEED_TESTS_SUPPORT_REQUESTS_H_

#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/engine/engine.h"
#include "tests/support/reference.h"

namespace sameseed::test {

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

TensorSpec Spec(absl::string_view init, Shape shape, Dtype dtype = Dtype::kF32, uint64_t seed = 42);

format::Distribution DistributionOf(const TensorSpec& spec);

// The tasks for a slice of a spec, written as on the command line.
std::vector<Task> Tasks(TensorSpec spec, absl::string_view slice = "");

std::unique_ptr<Engine> CpuEngine(int threads = 2, absl::string_view target = "");

struct Made {
  std::vector<reference::Bytes> bytes;
  std::vector<Checksum> checksums;
};

// An ordered sink also checks that it is written in order.
absl::StatusOr<Made> Make(Generator& generator, const std::vector<Task>& tasks,
                          bool ordered = false);

// The stored values of the first task, from the best CPU target.
std::vector<double> Decoded(const std::vector<Task>& tasks);

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_REQUESTS_H_
