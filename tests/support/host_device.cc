#include "tests/support/host_device.h"

#include <cstdlib>
#include <cstring>

#include "core/backend/gpu/kernels.h"
#include "core/base/float_environment.h"

namespace sameseed::test {
namespace {

using gpu::Error;
using gpu::Stream;

constexpr char kRuined[] = "uncorrectable ECC error";

template <typename Kernel>
struct Emulation {
  // Backwards, since a GPU promises no order.
  static void Run(const gpu::Launch& launch, uint32_t tiles, uint32_t threads) {
    for (uint32_t tile = tiles; tile-- > 0;) {
      typename Kernel::Shared shared;
      std::memset(&shared, 0xCD, sizeof(shared));
      const gpu::KernelJob& job = JobOf(launch, tile);
      const auto thread = [&](uint32_t t) {
        return gpu::Thread{tile - job.first_tile, t, threads};
      };
      for (uint32_t t = threads; t-- > 0;) Kernel::Prepare(launch, job, shared, thread(t));
      for (uint32_t t = threads; t-- > 0;) Kernel::Work(launch, job, shared, thread(t));
      Kernel::Publish(launch, job, shared, thread(0));
    }
  }

  static constexpr auto kValue = &Run;
};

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
  Error Borrow(size_t size, void** address, Stream /*stream*/) override {
    if (gpu_->out_of_memory) return "out of memory";
    return Allocate(gpu::Memory::kDevice, size, address);
  }
  void GiveBack(void* address, Stream /*stream*/) override { std::free(address); }
  Error NewStream(Stream* stream) override {
    *stream = this;
    return "";
  }
  void FreeStream(Stream /*stream*/) override {}
  Error Wait(Stream /*stream*/) override {
    return gpu_->launches > gpu_->fail_from_launch ? kRuined : "";
  }

  // Work is done at once, so every event has passed.
  Error NewEvent(gpu::Event* event) override { return NewStream(event); }
  void FreeEvent(gpu::Event /*event*/) override {}
  Error Record(gpu::Event /*event*/, Stream /*stream*/) override { return ""; }
  bool HasPassed(gpu::Event /*event*/) override { return true; }
  Error WaitFor(gpu::Event /*event*/) override { return ""; }

  Error Copy(void* to, const void* from, size_t size, Stream /*stream*/) override {
    std::memcpy(to, from, size);
    return "";
  }

  Error Zero(void* address, size_t size, Stream /*stream*/) override {
    std::memset(address, 0, size);
    return "";
  }

  Error Run(size_t kernel, const gpu::Launch& launch, uint32_t tiles, Stream /*stream*/) override {
    const gpu::KernelJob& first = launch.jobs[0];
    uint8_t* written = first.input == gpu::Input::kMemory ? nullptr : first.bytes;
    if (gpu_->launches++ >= gpu_->fail_from_launch) {
      if (written != nullptr) *written = 0xEE;
      return kRuined;
    }
    if (tiles == 0) return "invalid configuration argument";
    InDefaultFloatEnvironment([&] {
      gpu::AllKernels::Table<Emulation>().at(kernel)(launch, tiles, gpu_->shape.threads);
    });
    if (gpu_->faulty_kernel == kernel) {
      if (written != nullptr) {
        *written ^= 1;
      } else if (first.sums != nullptr) {
        first.sums->local ^= 1;
      }
    }
    return "";
  }

 private:
  const std::shared_ptr<HostGpu> gpu_;
};

class HostRuntime final : public gpu::Runtime {
 public:
  explicit HostRuntime(std::vector<std::shared_ptr<HostGpu>> gpus) : gpus_(std::move(gpus)) {}

  Error CountDevices(int* count) override {
    *count = static_cast<int>(gpus_.size());
    return "";
  }
  Error OpenDevice(int ordinal, std::unique_ptr<gpu::Device>* device) override {
    *device = std::make_unique<HostDevice>(gpus_.at(ordinal));
    return "";
  }
  Error CheckStream(int /*ordinal*/, Stream /*stream*/) override { return ""; }
  Error Reaches(int /*ordinal*/, const void* /*address*/, bool* reaches) override {
    *reaches = true;
    return "";
  }

 private:
  const std::vector<std::shared_ptr<HostGpu>> gpus_;
};

}  // namespace

EngineOptions WithHostGpus(const std::vector<std::shared_ptr<HostGpu>>& gpus, int threads) {
  EngineOptions options = {.device = DeviceChoice::kCuda, .threads = threads};
  options.hardware.load_runtime = [runtime = std::make_shared<HostRuntime>(gpus)](
                                      gpu::Api api) -> absl::StatusOr<gpu::Runtime*> {
    if (api == gpu::Api::kCuda) return runtime.get();
    return absl::UnavailableError("the host's GPUs are CUDA's");
  };
  return options;
}

}  // namespace sameseed::test
