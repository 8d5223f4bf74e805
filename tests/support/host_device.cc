#include "tests/support/host_device.h"

#include <cstdlib>
#include <cstring>

#include "core/backend/gpu/kernel.h"
#include "core/base/float_environment.h"

namespace sameseed::test {
namespace {

using gpu::Error;
using gpu::Stream;

class HostDevice final : public gpu::Device {
 public:
  explicit HostDevice(std::shared_ptr<HostGpu> gpu) : gpu_(std::move(gpu)) {}

  std::string name() const override { return "host"; }
  gpu::LaunchShape full_shape() const override { return gpu_->shape; }

  Error Allocate(gpu::Memory /*memory*/, size_t size, void** address) override {
    *address = std::memset(std::malloc(size), 0xCD, size);
    return "";
  }
  void Free(gpu::Memory /*memory*/, void* address) override { std::free(address); }
  Error NewStream(Stream* stream) override {
    *stream = this;
    return "";
  }
  void FreeStream(Stream /*stream*/) override {}
  Error Wait(Stream /*stream*/) override { return ""; }

  Error Copy(void* to, const void* from, size_t size, Stream /*stream*/) override {
    std::memcpy(to, from, size);
    return "";
  }

  Error Zero(void* address, size_t size, Stream /*stream*/) override {
    std::memset(address, 0, size);
    return "";
  }

  Error Run(const gpu::Launch& launch, gpu::LaunchShape shape, Stream /*stream*/) override {
    return InDefaultFloatEnvironment([&] { return Emulate(launch, shape); });
  }

  Error Emulate(const gpu::Launch& launch, gpu::LaunchShape shape) {
    if (gpu_->launches++ >= gpu_->fail_from_launch) {
      if (launch.out != nullptr) *launch.out = 0xEE;
      return "uncorrectable ECC error";
    }
    const uint32_t size = launch.element_size;
    const auto work = size == 1   ? gpu::Work<1>
                      : size == 2 ? gpu::Work<2>
                      : size == 4 ? gpu::Work<4>
                                  : gpu::Work<8>;
    // Backwards, since a GPU promises no order.
    for (uint64_t block = shape.blocks; block-- > 0;) {
      gpu::Shared shared;
      std::memset(&shared, 0xCD, sizeof(shared));
      for (uint32_t t = shape.threads; t-- > 0;) Prepare(launch, shared, t, shape.threads);
      for (uint32_t t = shape.threads; t-- > 0;) {
        work(launch, shared, block * shape.threads + t, uint64_t{shape.blocks} * shape.threads);
      }
      Publish(launch, shared);
    }
    if (gpu_->flips_a_bit && launch.out != nullptr) *launch.out ^= 1;
    return "";
  }

 private:
  const std::shared_ptr<HostGpu> gpu_;
};

}  // namespace

EngineOptions WithHostGpus(const std::vector<std::shared_ptr<HostGpu>>& gpus, int threads) {
  EngineOptions options = {.device = DeviceChoice::kCuda, .threads = threads};
  options.hardware.count_gpus = [gpus](int* count) {
    *count = static_cast<int>(gpus.size());
    return Error();
  };
  options.hardware.open_gpu = [gpus](int ordinal, std::unique_ptr<gpu::Device>* device) {
    *device = std::make_unique<HostDevice>(gpus.at(ordinal));
    return Error();
  };
  return options;
}

}  // namespace sameseed::test
