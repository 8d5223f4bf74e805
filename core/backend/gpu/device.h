// The few calls that the GPU back end needs from a vendor's runtime. device.cu gives them for CUDA
// and HIP; the tests give them for the host, so that everything above runs without a GPU.
#ifndef SAMESEED_CORE_BACKEND_GPU_DEVICE_H_
#define SAMESEED_CORE_BACKEND_GPU_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace sameseed::gpu {

struct Launch;

// A cudaStream_t or a hipStream_t.
using Stream = void*;

// Empty for success. This header stays clear of Abseil, so that GPU compilers never meet it.
using Error = std::string;

enum class Memory : uint8_t { kDevice, kPinnedHost };

struct LaunchShape {
  uint32_t blocks = 1;
  uint32_t threads = 1;  // In each block.
};

// Thread-safe. Calls that take a stream may return before their work is done.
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

  // Host memory that is not pinned has been read by the time this returns.
  virtual Error Copy(void* to, const void* from, size_t size, Stream stream) = 0;
  virtual Error Zero(void* address, size_t size, Stream stream) = 0;
  // Runs a kernel of kernels.h, with full_shape().threads on each tile.
  virtual Error Run(size_t kernel, const Launch& launch, uint32_t tiles, Stream stream) = 0;
  virtual Error Wait(Stream stream) = 0;
};

// Fails, saying why, if there are none.
Error CountDevices(int* count);
Error OpenDevice(int ordinal, std::unique_ptr<Device>* device);

}  // namespace sameseed::gpu

#endif  // SAMESEED_CORE_BACKEND_GPU_DEVICE_H_
