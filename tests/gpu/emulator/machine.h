// Two emulated GPUs, with what a runtime keeps for them: contexts, streams, events and memory.
//
// A stream does nothing until the host waits for it, which is the latest that CUDA allows. So a
// copy also reads and writes host memory as late as it may.
//
// A test steers the machine through the folder that EMULATED_GPU_FOLDER names:
//   short-of-memory   while this file exists, allocations fail
//   ruined            once this file exists, the next kernel ruins its context
//   device.ptx        is run in place of the build's own
//   report.json       is written at exit, and by emulator_report()
#ifndef SAMESEED_TESTS_GPU_EMULATOR_MACHINE_H_
#define SAMESEED_TESTS_GPU_EMULATOR_MACHINE_H_

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "tests/gpu/emulator/interpreter.h"

namespace sameseed::emulator {

inline constexpr int kDevices = 2;

// CUDA and HIP give these errors the same numbers.
enum Result {
  kSuccess = 0,
  kOutOfMemory = 2,
  kInvalidConfiguration = 9,
  kInvalidDevice = 101,
  kInvalidHandle = 400,
  kNotReady = 600,
  kRuined = 719,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
};

const char* Describe(Result result);

struct Stream {
  int device = 0;
  std::deque<std::function<void()>> work;
  uint64_t done = 0;  // How many pieces of work it has finished.
  bool capturing = false;
  bool capture_spoiled = false;
  size_t captured = 0;
};

struct Event {
  bool passed() const { return stream == nullptr || stream->done >= after; }

  Stream* stream = nullptr;
  uint64_t after = 0;
};

// Not thread-safe, but each thread has its own current device. A null stream is that device's own.
class Machine {
 public:
  explicit Machine(std::string built_ptx) : built_ptx_(std::move(built_ptx)) {}

  // The thread's device, or -1 if it has no context yet.
  static int current();
  Result SetDevice(int device);

  // Gives the thread a context, as any real call does. It fails if the context has been ruined.
  Result Enter();

  Result Allocate(void** address, uint64_t size, bool pinned);
  Result Free(void* address);
  Result AllocateInOrder(void** address, uint64_t size, int pool_device, Stream* stream);
  Result FreeInOrder(void* address, Stream* stream);
  const Allocations& allocations() const { return allocations_; }

  Stream* NewStream();
  Result DestroyStream(Stream* stream);
  Result Wait(Stream* stream);
  Result Record(Event& event, Stream* stream);
  Result WaitFor(const Event& event);
  Stream& Resolve(Stream* stream);

  Result Copy(void* to, const void* from, uint64_t size, Stream* stream);
  Result Set(void* address, int value, uint64_t size, Stream* stream);

  void Register(const void* handle, const std::string& name) { names_[handle] = StableName(name); }
  Result Launch(const void* handle, Grid grid, const void* parameter, Stream* stream);

  void WriteReport() const;

 private:
  Result Enqueue(Stream* stream, std::function<void()> work);
  void Drain(Stream& stream, uint64_t until = UINT64_MAX);
  void CheckLive(const void* address, uint64_t size) const;

  // Calls that wait or allocate are not allowed during a capture, and spoil it.
  bool SpoilsCapture();

  const std::string built_ptx_;  // A path.
  Allocations allocations_;
  std::map<Stream*, std::unique_ptr<Stream>> streams_;
  Stream* default_streams_[kDevices] = {};
  std::map<const void*, std::string> names_;
  std::map<std::string, Kernel> kernels_;
  std::set<int> contexts_;
  std::set<int> ruined_;
  std::set<const Kernel*> launched_;
  std::map<std::string, uint64_t> counts_ = {
      {"launches", 0}, {"waits", 0}, {"overlapped_waits", 0}, {"pageable_uploads", 0}};
};

}  // namespace sameseed::emulator

#endif  // SAMESEED_TESTS_GPU_EMULATOR_MACHINE_H_
