// One suite over every way of generating: each CPU target, several thread counts, the GPU kernels
// on the host, real or emulated GPUs where there are any, and real servers.
#include "tests/support/conformance.h"

#include <gmock/gmock.h>

#include "client/cpp/client.h"
#include "server/server.h"
#include "tests/support/host_device.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

struct Way {
  std::string name;
  std::string cpu_target;
  int threads = 2;
  std::vector<gpu::LaunchShape> host_gpus;
  DeviceChoice device = DeviceChoice::kCpu;
  int servers = 0;
};

void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

class Conformance : public testing::TestWithParam<Way> {
 protected:
  void SetUp() override {
    const Way& way = GetParam();
    EngineOptions options = {way.device, way.threads, way.cpu_target};
    if (!way.cpu_target.empty() && !KernelsFor(way.cpu_target).ok())
      GTEST_SKIP() << "not this processor";
    if (options.asks_for_gpu() && !options.hardware.CountGpus(Api()).ok()) GTEST_SKIP() << "no GPU";
    for (const gpu::LaunchShape shape : way.host_gpus) {
      gpus_.push_back(std::make_shared<HostGpu>());
      gpus_.back()->shape = shape;
    }
    if (!gpus_.empty()) options = WithHostGpus(gpus_);
    options.warn = [](const std::string& message) {
      EXPECT_THAT(message, testing::HasSubstr("the GPU has no kernel for"));
    };
    options_ = options;
    ClientOptions client;
    for (int i = 0; i < way.servers; ++i) {
      servers_.push_back(
          Must(server::Server::Start({.listen = {"127.0.0.1", 0}, .engine = options})));
      client.addresses.push_back(servers_.back()->addresses().service.ToString());
    }
    if (servers_.empty()) {
      generator_ = Must(Engine::Create(options));
    } else {
      generator_ = Must(Client::Create(client));
    }
    for (const std::shared_ptr<HostGpu>& gpu : gpus_) gpu->launches = 0;
  }

  void TearDown() override {
    for (const std::shared_ptr<HostGpu>& gpu : gpus_) EXPECT_GT(gpu->launches, 0);
  }

  static gpu::Api Api() {
    return GetParam().device == DeviceChoice::kHip ? gpu::Api::kHip : gpu::Api::kCuda;
  }

  // Each way gets other random cases, and the same ones every time.
  static uint64_t Seed() { return StreamOf(GetParam().name); }

  EngineOptions options_;
  std::vector<std::shared_ptr<HostGpu>> gpus_;
  std::vector<std::unique_ptr<server::Server>> servers_;
  std::unique_ptr<Generator> generator_;
};

TEST_P(Conformance, GivesTheKnownAnswers) {
  EXPECT_EQ(CheckKnownAnswers(*generator_), absl::OkStatus());
}

TEST_P(Conformance, RandomSlicesEqualTheReference) {
  EXPECT_EQ(CheckRandomSlices(*generator_, Seed(), 250), absl::OkStatus());
}

TEST_P(Conformance, RandomSlicesOfLayoutsEqualTheElementsMovedOneByOne) {
  EXPECT_EQ(CheckRandomLayouts(*generator_, Seed(), 100), absl::OkStatus());
}

TEST_P(Conformance, SharesOfAnyPartitionAddUp) {
  EXPECT_EQ(CheckRandomPartitions(*generator_, Seed(), 100), absl::OkStatus());
}

TEST_P(Conformance, StatisticsAreBitIdentical) {
  EXPECT_EQ(CheckStatistics(*generator_, Seed(), 40), absl::OkStatus());
}

class GpuConformance : public Conformance {};

TEST_P(GpuConformance, FillsAndHashesDeviceMemoryAtAnyAlignment) {
  EXPECT_EQ(CheckDeviceMemory(dynamic_cast<Engine&>(*generator_), options_.hardware, {0, Api()},
                              Seed(), 400),
            absl::OkStatus());
}

INSTANTIATE_TEST_SUITE_P(Everywhere, GpuConformance,
                         testing::Values(Way{"InAnOddShape", "", 2, {{3, 7}}},
                                         Way{"Cuda", "", 2, {}, DeviceChoice::kCuda},
                                         Way{"Hip", "", 2, {}, DeviceChoice::kHip}),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Everywhere, Conformance,
                         testing::Values(Way{"Scalar", "scalar"}, Way{"Avx2", "avx2"},
                                         Way{"Avx512", "avx512"}, Way{"Neon", "neon"},
                                         Way{"OneThread", "", 1}, Way{"SevenThreads", "", 7},
                                         Way{"GpuKernelsInOddShapes", "", 2, {{3, 7}, {2, 64}}},
                                         Way{"Cuda", "", 2, {}, DeviceChoice::kCuda},
                                         Way{"Hip", "", 2, {}, DeviceChoice::kHip},
                                         Way{"OneServer", "", 1, {}, DeviceChoice::kCpu, 1},
                                         Way{"ThreeServers", "", 3, {}, DeviceChoice::kCpu, 3},
                                         Way{"ServerWithCuda", "", 2, {}, DeviceChoice::kCuda, 1}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sameseed::test
