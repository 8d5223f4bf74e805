// The kernels' entry points and the runtime's calls, for CUDA and HIP. Logic belongs in kernel.h
// and gpu_backend.cc, where linters and tests without a GPU can reach it.
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define GPU_PREFIX "hip:"
#define GPU_HOST_ALLOC(address, size) hipHostMalloc(address, size, hipHostMallocPortable)
#define GPU_HOST_FREE hipHostFree
using DeviceProperties = hipDeviceProp_t;
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#define GPU_PREFIX "cuda:"
#define GPU_HOST_ALLOC(address, size) cudaHostAlloc(address, size, cudaHostAllocPortable)
#define GPU_HOST_FREE cudaFreeHost
using DeviceProperties = cudaDeviceProp;
#endif

#include "core/backend/gpu/device.h"
#include "core/backend/gpu/kernel.h"

namespace sameseed::gpu {
namespace {

constexpr uint32_t kBlockThreads = 256;

template <uint32_t kSize>
__global__ void __launch_bounds__(kBlockThreads) Kernel(const Launch launch) {
  __shared__ Shared shared;
  Prepare(launch, shared, threadIdx.x, blockDim.x);
  __syncthreads();
  Work<kSize>(launch, shared, uint64_t{blockIdx.x} * blockDim.x + threadIdx.x,
              uint64_t{gridDim.x} * blockDim.x);
  __syncthreads();
  if (threadIdx.x == 0) Publish(launch, shared);
}

Error Check(GPU(Error_t) error) {
  if (error == GPU(Success)) return "";
  static_cast<void>(GPU(GetLastError)());  // Or a later launch would report it again.
  return GPU(GetErrorString)(error);
}

GPU(Stream_t) Native(Stream stream) { return static_cast<GPU(Stream_t)>(stream); }

class RealDevice final : public Device {
 public:
  RealDevice(int ordinal, const DeviceProperties& properties)
      : ordinal_(ordinal),
        name_(GPU_PREFIX + std::to_string(ordinal) + " (" + properties.name + ")"),
        blocks_(properties.multiProcessorCount *
                (properties.maxThreadsPerMultiProcessor / kBlockThreads)) {}

  std::string name() const override { return name_; }
  LaunchShape full_shape() const override { return {blocks_, kBlockThreads}; }

  Error Allocate(Memory memory, size_t size, void** address) override {
    return Here([&] {
      return memory == Memory::kDevice ? GPU(Malloc)(address, size) : GPU_HOST_ALLOC(address, size);
    });
  }

  void Free(Memory memory, void* address) override {
    Here([&] { return memory == Memory::kDevice ? GPU(Free)(address) : GPU_HOST_FREE(address); });
  }

  Error NewStream(Stream* stream) override {
    GPU(Stream_t) native = nullptr;
    Error error = Here([&] { return GPU(StreamCreateWithFlags)(&native, GPU(StreamNonBlocking)); });
    *stream = native;
    return error;
  }

  void FreeStream(Stream stream) override {
    Here([&] { return GPU(StreamDestroy)(Native(stream)); });
  }

  Error Copy(void* to, const void* from, size_t size, Stream stream) override {
    return Here(
        [&] { return GPU(MemcpyAsync)(to, from, size, GPU(MemcpyDefault), Native(stream)); });
  }

  Error Zero(void* address, size_t size, Stream stream) override {
    return Here([&] { return GPU(MemsetAsync)(address, 0, size, Native(stream)); });
  }

  Error Run(const Launch& launch, LaunchShape shape, Stream stream) override {
    const uint32_t size = launch.element_size;
    void (*kernel)(Launch) = size == 1   ? Kernel<1>
                             : size == 2 ? Kernel<2>
                             : size == 4 ? Kernel<4>
                                         : Kernel<8>;
    void* arguments[] = {const_cast<Launch*>(&launch)};
    return Here([&] {
      return GPU(LaunchKernel)(reinterpret_cast<const void*>(kernel), dim3(shape.blocks),
                               dim3(shape.threads), arguments, 0, Native(stream));
    });
  }

  Error Wait(Stream stream) override {
    return Here([&] { return GPU(StreamSynchronize)(Native(stream)); });
  }

 private:
  // Makes a call on this device, and leaves the thread's current device as it was.
  template <typename Call>
  Error Here(Call call) const {
    int current = 0;
    if (Error error = Check(GPU(GetDevice)(&current)); !error.empty()) return error;
    if (current == ordinal_) return Check(call());
    if (Error error = Check(GPU(SetDevice)(ordinal_)); !error.empty()) return error;
    const Error error = Check(call());
    Check(GPU(SetDevice)(current));  // That one may be unusable, which is no fault of this one.
    return error;
  }

  const int ordinal_;
  const std::string name_;
  const uint32_t blocks_;
};

}  // namespace

Error CountDevices(int* count) {
  *count = 0;
  int driver = 0;
  if (GPU(DriverGetVersion)(&driver) != GPU(Success) || driver == 0) {
    return "no GPU driver is installed";
  }
  const Error error = Check(GPU(GetDeviceCount)(count));
  return error.empty() && *count == 0 ? "the driver found no GPU" : error;
}

Error OpenDevice(int ordinal, std::unique_ptr<Device>* device) {
  DeviceProperties properties;
  const Error error = Check(GPU(GetDeviceProperties)(&properties, ordinal));
  if (error.empty()) *device = std::make_unique<RealDevice>(ordinal, properties);
  return error;
}

}  // namespace sameseed::gpu
