// The calls of CUDA's runtime, or of HIP's, that the plug-ins and the tests make. It is plain C++,
// but needs the vendor's headers, which the linters lack. Logic belongs in machine.cc.
#if defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#define HIDDEN(name) __hip##name
#define GPU_HOST_ALLOC hipHostMalloc
#define GPU_HOST_FREE hipHostFree
using DeviceProperties = hipDeviceProp_t;
using PointerAttributes = hipPointerAttribute_t;
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#define HIDDEN(name) __cuda##name
#define GPU_HOST_ALLOC cudaHostAlloc
#define GPU_HOST_FREE cudaFreeHost
using DeviceProperties = cudaDeviceProp;
using PointerAttributes = cudaPointerAttributes;
#endif

#include <cstring>
#include <mutex>
#include <utility>

#include "tests/gpu/emulator/machine.h"
#include "tests/gpu/emulator/stop.h"

using namespace sameseed::emulator;
using Error = GPU(Error_t);

namespace {

std::mutex mutex;
Machine& machine = *new Machine(SAMESEED_PTX);
thread_local Result last_error = kSuccess;

// For the few calls that need no context.
template <typename Body>
Error Locked(Body body) {
  const std::lock_guard lock(mutex);
  const Result result = body();
  if (result != kSuccess) last_error = result;
  return static_cast<Error>(result);
}

template <typename Body>
Error Call(Body body) {
  return Locked([&] { return machine.Enter() == kSuccess ? body() : kRuined; });
}

// For a call that cannot fail once it has a context.
template <typename Body>
Error Do(Body body) {
  return Call([&] { return body(), kSuccess; });
}

Stream* Of(GPU(Stream_t) stream) { return reinterpret_cast<Stream*>(stream); }
Event& Of(GPU(Event_t) event) { return *reinterpret_cast<Event*>(event); }

}  // namespace

extern "C" {

__attribute__((destructor)) void emulator_report() { machine.WriteReport(); }

// What the compiler's own start-up code calls.
void** HIDDEN(RegisterFatBinary)(void*) {
  static void* handle;
  return &handle;
}
void HIDDEN(RegisterFatBinaryEnd)(void**) {}
void HIDDEN(UnregisterFatBinary)(void**) {}
void HIDDEN(RegisterFunction)(void**, const void* handle, char*, const char* name) {
  machine.Register(handle, name);
}
Error HIDDEN(PopCallConfiguration)(dim3*, dim3*, size_t*, GPU(Stream_t) *) {
  Stop("a launch with <<< >>>");
}
void HIDDEN(GetKernel)() { Stop("a launch with <<< >>>"); }
void HIDDEN(LaunchKernel)() { Stop("a launch with <<< >>>"); }

// Devices and errors.
int cuCtxGetCurrent(void** context) {
  *context = Machine::current() < 0 ? nullptr : &machine;
  return 0;
}
Error GPU(GetDeviceCount)(int* count) {
  *count = kDevices;
  return GPU(Success);
}
Error GPU(GetDevice)(int* device) {
  *device = std::max(Machine::current(), 0);
  return GPU(Success);
}
Error GPU(SetDevice)(int device) {
  return Locked([&] { return machine.SetDevice(device); });
}
Error GPU(GetLastError)() { return static_cast<Error>(std::exchange(last_error, kSuccess)); }
const char* GPU(GetErrorString)(Error error) { return Describe(static_cast<Result>(error)); }
Error GPU(GetDeviceProperties)(DeviceProperties* properties, int device) {
  *properties = {};
  std::strcpy(properties->name, "emulated");
  properties->multiProcessorCount = 132;
  properties->maxThreadsPerMultiProcessor = 2048;
  return Locked([&] { return device >= 0 && device < kDevices ? kSuccess : kInvalidDevice; });
}

// Memory. A pool is the number of its device.
Error GPU(Malloc)(void** address, size_t size) {
  return Call([&] { return machine.Allocate(address, size, false); });
}
Error GPU_HOST_ALLOC(void** address, size_t size, unsigned) {
  return Call([&] { return machine.Allocate(address, size, true); });
}
Error GPU(Free)(void* address) {
  return Call([&] { return machine.Free(address); });
}
Error GPU_HOST_FREE(void* address) { return GPU(Free)(address); }
Error GPU(MemPoolCreate)(GPU(MemPool_t) * pool, const GPU(MemPoolProps) * properties) {
  return Do([&] { *pool = reinterpret_cast<GPU(MemPool_t)>(new int(properties->location.id)); });
}
Error GPU(MemPoolSetAttribute)(GPU(MemPool_t), GPU(MemPoolAttr), void*) {
  return Do([] {});
}
Error GPU(MemPoolDestroy)(GPU(MemPool_t) pool) {
  return Do([&] { delete reinterpret_cast<int*>(pool); });
}
Error GPU(MallocFromPoolAsync)(void** address, size_t size, GPU(MemPool_t) pool,
                               GPU(Stream_t) stream) {
  return Call([&] {
    return machine.AllocateInOrder(address, size, *reinterpret_cast<int*>(pool), Of(stream));
  });
}
Error GPU(FreeAsync)(void* address, GPU(Stream_t) stream) {
  return Call([&] { return machine.FreeInOrder(address, Of(stream)); });
}
Error GPU(PointerGetAttributes)(PointerAttributes* attributes, const void* address) {
  return Do([&] {
    *attributes = {};
    const Allocation* found = machine.allocations().Find(reinterpret_cast<uint64_t>(address));
    if (found == nullptr) return;
    attributes->type =
        found->device == Allocation::kPinnedHost ? GPU(MemoryTypeHost) : GPU(MemoryTypeDevice);
    attributes->device = std::max(found->device, 0);
    attributes->devicePointer = const_cast<void*>(address);
  });
}

// Streams and events.
Error GPU(StreamCreateWithFlags)(GPU(Stream_t) * stream, unsigned) {
  return Do([&] { *stream = reinterpret_cast<GPU(Stream_t)>(machine.NewStream()); });
}
Error GPU(StreamDestroy)(GPU(Stream_t) stream) {
  return Call([&] { return machine.DestroyStream(Of(stream)); });
}
Error GPU(StreamSynchronize)(GPU(Stream_t) stream) {
  return Call([&] { return machine.Wait(Of(stream)); });
}
Error GPU(EventCreateWithFlags)(GPU(Event_t) * event, unsigned) {
  return Do([&] { *event = reinterpret_cast<GPU(Event_t)>(new Event); });
}
Error GPU(EventDestroy)(GPU(Event_t) event) {
  return Do([&] { delete &Of(event); });
}
Error GPU(EventRecord)(GPU(Event_t) event, GPU(Stream_t) stream) {
  return Call([&] { return machine.Record(Of(event), Of(stream)); });
}
Error GPU(EventQuery)(GPU(Event_t) event) {
  return Call([&] { return Of(event).passed() ? kSuccess : kNotReady; });
}
Error GPU(EventSynchronize)(GPU(Event_t) event) {
  return Call([&] { return machine.WaitFor(Of(event)); });
}

// Work.
Error GPU(MemsetAsync)(void* address, int value, size_t size, GPU(Stream_t) stream) {
  return Call([&] { return machine.Set(address, value, size, Of(stream)); });
}
Error GPU(MemcpyAsync)(void* to, const void* from, size_t size, GPU(MemcpyKind),
                       GPU(Stream_t) stream) {
  return Call([&] { return machine.Copy(to, from, size, Of(stream)); });
}
Error GPU(LaunchKernel)(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t,
                        GPU(Stream_t) stream) {
  return Call([&] { return machine.Launch(kernel, {grid.x, block.x}, arguments[0], Of(stream)); });
}

// Capture. A graph is the number of pieces of work that went into it.
Error GPU(StreamBeginCapture)(GPU(Stream_t) stream, GPU(StreamCaptureMode)) {
  return Do([&] { machine.Resolve(Of(stream)).capturing = true; });
}
Error GPU(StreamIsCapturing)(GPU(Stream_t) stream, GPU(StreamCaptureStatus) * status) {
  return Do([&] {
    *status = machine.Resolve(Of(stream)).capturing ? GPU(StreamCaptureStatusActive)
                                                    : GPU(StreamCaptureStatusNone);
  });
}
Error GPU(StreamEndCapture)(GPU(Stream_t) stream, GPU(Graph_t) * graph) {
  return Call([&] {
    Stream& captured = machine.Resolve(Of(stream));
    captured.capturing = false;
    *graph = reinterpret_cast<GPU(Graph_t)>(std::exchange(captured.captured, 0));
    return std::exchange(captured.capture_spoiled, false) ? kCaptureInvalidated : kSuccess;
  });
}

}  // extern "C"
