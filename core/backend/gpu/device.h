// The few calls that the GPU back end needs from a vendor's runtime. device.cu gives them for CUDA
// and HIP, each as a plug-in that runtimes.h loads.
#ifndef SAMESEED_CORE_BACKEND_GPU_DEVICE_H_
#define SAMESEED_CORE_BACKEND_GPU_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace sameseed::gpu {

struct Launch;

// A cudaStream_t or a hipStream_t, and likewise an event.
using Stream = void*;
using Event = void*;

// Empty for success. This header stays clear of Abseil, so that GPU compilers never meet it.
using Error = std::string;

enum class Memory : uint8_t { kDevice, kPinnedHost };

struct LaunchShape {
  uint32_t blocks = 1;
  uint32_t threads = 1;  // In each block.
};

// One GPU. Thread-safe. Calls that take a stream may return before their work is done.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;

  // As many threads as the device runs at once.
  virtual LaunchShape full_shape() const = 0;

  virtual Error Allocate(Memory memory, size_t size, void** address) = 0;
  virtual void Free(Memory memory, void* address) = 0;

  // Device memory that is taken and freed in the order of a stream, without waiting for it.
  virtual Error Borrow(size_t size, void** address, Stream stream) = 0;
  virtual void GiveBack(void* address, Stream stream) = 0;

  virtual Error NewStream(Stream* stream) = 0;
  virtual void FreeStream(Stream stream) = 0;

  virtual Error NewEvent(Event* event) = 0;
  virtual void FreeEvent(Event event) = 0;
  // The event will have passed once the stream has done all that it has been given so far.
  virtual Error Record(Event event, Stream stream) = 0;
  virtual bool HasPassed(Event event) = 0;
  virtual Error WaitFor(Event event) = 0;

  // Host memory must be pinned, and is in use until the stream has done the copy.
  virtual Error Copy(void* to, const void* from, size_t size, Stream stream) = 0;
  virtual Error Zero(void* address, size_t size, Stream stream) = 0;
  // Runs a kernel of kernels.h, with full_shape().threads on each tile.
  virtual Error Run(size_t kernel, const Launch& launch, uint32_t tiles, Stream stream) = 0;
  virtual Error Wait(Stream stream) = 0;
};

// One vendor's GPUs. Thread-safe.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // Fails, saying why, if there are none.
  virtual Error CountDevices(int* count) = 0;
  virtual Error OpenDevice(int ordinal, std::unique_ptr<Device>* device) = 0;

  // Fails if the stream is being captured into a graph. Asking does not disturb the capture.
  virtual Error CheckStream(int ordinal, Stream stream) = 0;

  // Sets `reaches` to whether that GPU's kernels may use the byte at this address.
  virtual Error Reaches(int ordinal, const void* address, bool* reaches) = 0;
};

}  // namespace sameseed::gpu

// A plug-in's one entry point. Its runtime lasts as long as the process.
extern "C" __attribute__((visibility("default"))) sameseed::gpu::Runtime* sameseed_gpu_runtime();

#endif  // SAMESEED_CORE_BACKEND_GPU_DEVICE_H_
