// The plug-in for CUDA or for HIP: the kernels' entry points and the runtime's calls. Logic belongs
// in the other files, where linters can reach it.
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define GPU_PREFIX "hip:"
#define GPU_HOST_ALLOC(address, size) hipHostMalloc(address, size, hipHostMallocPortable)
#define GPU_HOST_FREE hipHostFree
using DeviceProperties = hipDeviceProp_t;
using PointerAttributes = hipPointerAttribute_t;
#else
#include <cuda_runtime.h>
#include <dlfcn.h>
#define GPU(name) cuda##name
#define GPU_PREFIX "cuda:"
#define GPU_HOST_ALLOC(address, size) cudaHostAlloc(address, size, cudaHostAllocPortable)
#define GPU_HOST_FREE cudaFreeHost
using DeviceProperties = cudaDeviceProp;
using PointerAttributes = cudaPointerAttributes;
#endif

#include "core/backend/gpu/device.h"
#include "core/backend/gpu/kernels.h"

namespace sameseed::gpu {
namespace {

constexpr uint32_t kBlockThreads = 256;

// Freed scratch memory is kept for the next call, up to this much.
constexpr uint64_t kKeptScratchBytes = 64 << 20;

// How many blocks must fit on a multiprocessor: few enough that no register spills.
template <typename Kernel>
constexpr int kLeastBlocks =
    Kernel::kKind.aligned&& Kernel::kKind.packing < Packing::kScaledFp8 ? 3 : 2;

template <typename Kernel>
__global__ void __launch_bounds__(kBlockThreads, kLeastBlocks<Kernel>)
    RunKernel(const Launch launch) {
  __shared__ typename Kernel::Shared shared;
  const KernelJob& job = JobOf(launch, blockIdx.x);
  const Thread thread = {blockIdx.x - job.first_tile, threadIdx.x, kBlockThreads};
  Kernel::Prepare(launch, job, shared, thread);
  __syncthreads();
  Kernel::Work(launch, job, shared, thread);
  __syncthreads();
  if (threadIdx.x == 0) Kernel::Publish(launch, job, shared, thread);
}

template <typename Kernel>
struct EntryOf {
  static constexpr void (*kValue)(Launch) = RunKernel<Kernel>;
};

// Whether this thread has chosen a device. Asking the runtime would choose one.
bool HasContext() {
#if defined(__HIP__)
  return true;
#else
  static const auto current = reinterpret_cast<int (*)(void**)>(
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "cuCtxGetCurrent"));
  void* context = nullptr;
  return current == nullptr || current(&context) != 0 || context != nullptr;
#endif
}

Error Check(GPU(Error_t) error) {
  if (error == GPU(Success)) return "";
  static_cast<void>(GPU(GetLastError)());  // Or a later launch would report it again.
  return GPU(GetErrorString)(error);
}

GPU(Stream_t) Native(Stream stream) { return static_cast<GPU(Stream_t)>(stream); }
GPU(Event_t) NativeEvent(Event event) { return static_cast<GPU(Event_t)>(event); }

// Makes a call on one device, and leaves the thread's current device as it was. A thread that had
// chosen none is not given device 0, since that would take memory on a GPU not asked for.
template <typename Call>
Error On(int ordinal, Call call) {
  int current = 0;
  if (Error error = Check(GPU(GetDevice)(&current)); !error.empty()) return error;
  if (current == ordinal) return Check(call());
  const bool chosen = HasContext();
  if (Error error = Check(GPU(SetDevice)(ordinal)); !error.empty()) return error;
  const Error error = Check(call());
  if (chosen) Check(GPU(SetDevice)(current));  // If that one fails, it is no fault of this one.
  return error;
}

class RealDevice final : public Device {
 public:
  RealDevice(int ordinal, const DeviceProperties& properties)
      : ordinal_(ordinal),
        name_(GPU_PREFIX + std::to_string(ordinal) + " (" + properties.name + ")"),
        blocks_(properties.multiProcessorCount *
                (properties.maxThreadsPerMultiProcessor / kBlockThreads)) {}

  ~RealDevice() override {
    if (scratch_ != nullptr) Here([&] { return GPU(MemPoolDestroy)(scratch_); });
  }

  Error Open() {
    GPU(MemPoolProps) pool = {};
    pool.allocType = GPU(MemAllocationTypePinned);
    pool.location.type = GPU(MemLocationTypeDevice);
    pool.location.id = ordinal_;
    uint64_t kept = kKeptScratchBytes;
    const Error error = Here([&] { return GPU(MemPoolCreate)(&scratch_, &pool); });
    if (!error.empty()) return "cannot make a stream-ordered memory pool: " + error;
    return Here([&] {
      return GPU(MemPoolSetAttribute)(scratch_, GPU(MemPoolAttrReleaseThreshold), &kept);
    });
  }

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

  Error Borrow(size_t size, void** address, Stream stream) override {
    return Here([&] { return GPU(MallocFromPoolAsync)(address, size, scratch_, Native(stream)); });
  }

  void GiveBack(void* address, Stream stream) override {
    Here([&] { return GPU(FreeAsync)(address, Native(stream)); });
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

  Error NewEvent(Event* event) override {
    GPU(Event_t) native = nullptr;
    Error error = Here([&] { return GPU(EventCreateWithFlags)(&native, GPU(EventDisableTiming)); });
    *event = native;
    return error;
  }

  void FreeEvent(Event event) override {
    Here([&] { return GPU(EventDestroy)(NativeEvent(event)); });
  }

  Error Record(Event event, Stream stream) override {
    return Here([&] { return GPU(EventRecord)(NativeEvent(event), Native(stream)); });
  }

  bool HasPassed(Event event) override {
    return Here([&] { return GPU(EventQuery)(NativeEvent(event)); }).empty();
  }

  Error WaitFor(Event event) override {
    return Here([&] { return GPU(EventSynchronize)(NativeEvent(event)); });
  }

  Error Copy(void* to, const void* from, size_t size, Stream stream) override {
    return Here(
        [&] { return GPU(MemcpyAsync)(to, from, size, GPU(MemcpyDefault), Native(stream)); });
  }

  Error Zero(void* address, size_t size, Stream stream) override {
    return Here([&] { return GPU(MemsetAsync)(address, 0, size, Native(stream)); });
  }

  Error Run(size_t kernel, const Launch& launch, uint32_t tiles, Stream stream) override {
    static const auto entries = AllKernels::Table<EntryOf>();
    void* arguments[] = {const_cast<Launch*>(&launch)};
    return Here([&] {
      return GPU(LaunchKernel)(reinterpret_cast<const void*>(entries[kernel]), dim3(tiles),
                               dim3(kBlockThreads), arguments, 0, Native(stream));
    });
  }

  Error Wait(Stream stream) override {
    return Here([&] { return GPU(StreamSynchronize)(Native(stream)); });
  }

 private:
  template <typename Call>
  Error Here(Call call) const {
    return On(ordinal_, call);
  }

  const int ordinal_;
  const std::string name_;
  const uint32_t blocks_;
  GPU(MemPool_t) scratch_ = nullptr;
};

class RealRuntime final : public Runtime {
 public:
  Error CountDevices(int* count) override {
    *count = 0;
    const Error error = Check(GPU(GetDeviceCount)(count));
    return error.empty() && *count == 0 ? "the driver found no GPU" : error;
  }

  Error OpenDevice(int ordinal, std::unique_ptr<Device>* device) override {
    DeviceProperties properties;
    Error error = Check(GPU(GetDeviceProperties)(&properties, ordinal));
    if (!error.empty()) return error;
    auto opened = std::make_unique<RealDevice>(ordinal, properties);
    error = opened->Open();
    if (error.empty()) *device = std::move(opened);
    return error;
  }

  // A graph would replay copies from host memory that has since been used for something else.
  Error CheckStream(int ordinal, Stream stream) override {
    auto capture = GPU(StreamCaptureStatusNone);
    const Error error =
        On(ordinal, [&] { return GPU(StreamIsCapturing)(Native(stream), &capture); });
    if (!error.empty() || capture == GPU(StreamCaptureStatusNone)) return error;
    return "this work cannot be captured in a graph";
  }

  // Managed memory, and pinned memory that is mapped at its own address, belong to no one GPU.
  Error Reaches(int ordinal, const void* address, bool* reaches) override {
    PointerAttributes found = {};
    const Error error = On(ordinal, [&] { return GPU(PointerGetAttributes)(&found, address); });
    *reaches = found.type == GPU(MemoryTypeDevice) ? found.device == ordinal
               : found.type == GPU(MemoryTypeHost) ? found.devicePointer == address
                                                   : found.type == GPU(MemoryTypeManaged);
    return error;
  }
};

}  // namespace
}  // namespace sameseed::gpu

sameseed::gpu::Runtime* sameseed_gpu_runtime() {
  static auto* const runtime = new sameseed::gpu::RealRuntime;
  return runtime;
}
