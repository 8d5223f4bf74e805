#include "tests/gpu/emulator/machine.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "tests/gpu/emulator/stop.h"

namespace sameseed::emulator {
namespace {

thread_local int current_device = -1;

// A file of the test's folder, or else an empty path.
std::string PathOf(const std::string& name) {
  const char* folder = std::getenv("EMULATED_GPU_FOLDER");
  return folder == nullptr ? "" : folder + ("/" + name);
}

bool Exists(const std::string& name) { return std::filesystem::exists(PathOf(name)); }

}  // namespace

const char* Describe(Result result) {
  static const auto& texts = *new std::map<Result, const char*>{
      {kOutOfMemory, "out of memory"},
      {kInvalidConfiguration, "invalid configuration argument"},
      {kInvalidDevice, "invalid device ordinal"},
      {kInvalidHandle, "invalid resource handle"},
      {kNotReady, "device not ready"},
      {kRuined, "unspecified launch failure"},
      {kCaptureUnsupported, "operation not permitted when stream is capturing"},
      {kCaptureInvalidated, "operation failed due to a previous error during capture"}};
  return texts.at(result);
}

int Machine::current() { return current_device; }

Result Machine::SetDevice(int device) {
  if (device < 0 || device >= kDevices) return kInvalidDevice;
  contexts_.insert(current_device = device);
  return kSuccess;
}

Result Machine::Enter() {
  SetDevice(std::max(current_device, 0));
  return ruined_.contains(current_device) ? kRuined : kSuccess;
}

bool Machine::SpoilsCapture() {
  bool any = false;
  for (const auto& [handle, stream] : streams_) any |= stream->capture_spoiled = stream->capturing;
  return any;
}

Result Machine::Allocate(void** address, uint64_t size, bool pinned) {
  if (SpoilsCapture()) return kCaptureUnsupported;
  if (Exists("short-of-memory")) return kOutOfMemory;
  const Allocation& made =
      allocations_.Add(size, pinned ? Allocation::kPinnedHost : current_device);
  std::memcpy(address, &made.start, sizeof(*address));
  return kSuccess;
}

Result Machine::Free(void* address) {
  if (SpoilsCapture()) return kCaptureUnsupported;
  for (const auto& [handle, stream] : streams_) {
    if (stream->device == current_device) Drain(*stream);
  }
  allocations_.Remove(address);
  return kSuccess;
}

Result Machine::AllocateInOrder(void** address, uint64_t size, int pool_device, Stream* stream) {
  if (Exists("short-of-memory")) return kOutOfMemory;
  Allocation& made = allocations_.Add(size, pool_device);
  made.live = false;
  std::memcpy(address, &made.start, sizeof(*address));
  return Enqueue(stream, [&made] { made.live = true; });
}

Result Machine::FreeInOrder(void* address, Stream* stream) {
  return Enqueue(stream, [this, address] { allocations_.Remove(address); });
}

Stream* Machine::NewStream() {
  auto stream = std::make_unique<Stream>(Stream{current_device});
  Stream* const handle = stream.get();
  streams_[handle] = std::move(stream);
  return handle;
}

// Events may still refer to the stream, so it is kept, on no device.
Result Machine::DestroyStream(Stream* stream) {
  Drain(Resolve(stream));
  stream->device = -1;
  return kSuccess;
}

Stream& Machine::Resolve(Stream* stream) {
  if (stream == nullptr) {
    Stream*& own = default_streams_[current_device];
    return *(own = own != nullptr ? own : NewStream());
  }
  if (!streams_.contains(stream) || stream->device < 0) Stop("a stream that does not exist");
  return *stream;
}

Result Machine::Enqueue(Stream* stream, std::function<void()> work) {
  Stream& resolved = Resolve(stream);
  if (resolved.device != current_device) return kInvalidHandle;
  if (resolved.capturing) {
    ++resolved.captured;
  } else {
    resolved.work.push_back(std::move(work));
  }
  return kSuccess;
}

void Machine::Drain(Stream& stream, uint64_t until) {
  for (; !stream.work.empty() && stream.done < until; stream.work.pop_front(), ++stream.done) {
    if (!ruined_.contains(stream.device)) stream.work.front()();
  }
}

Result Machine::Wait(Stream* stream) { return WaitFor({&Resolve(stream), UINT64_MAX}); }

Result Machine::Record(Event& event, Stream* stream) {
  Stream& resolved = Resolve(stream);
  event = {&resolved, resolved.done + resolved.work.size()};
  return kSuccess;
}

// A wait overlaps if another stream has kernels to run in the meantime.
Result Machine::WaitFor(const Event& event) {
  if (event.passed()) return kSuccess;
  if (event.stream->capturing && SpoilsCapture()) return kCaptureUnsupported;
  ++counts_["waits"];
  counts_["overlapped_waits"] += std::ranges::any_of(streams_, [&](const auto& other) {
    return other.first != event.stream && !other.second->work.empty();
  });
  Drain(*event.stream, event.after);
  return Enter();
}

void Machine::CheckLive(const void* address, uint64_t size) const {
  const auto start = reinterpret_cast<uint64_t>(address);
  const Allocation* found = allocations_.Find(start);
  if (size == 0 || (found != nullptr && found->live && found->Holds(start, size))) return;
  Stop("a copy uses memory that is not allocated, or has been freed");
}

Result Machine::Copy(void* to, const void* from, uint64_t size, Stream* stream) {
  const bool pageable_to = allocations_.Find(reinterpret_cast<uint64_t>(to)) == nullptr;
  const bool pageable_from = allocations_.Find(reinterpret_cast<uint64_t>(from)) == nullptr;
  if (pageable_from) ++counts_["pageable_uploads"];
  return Enqueue(stream, [=, this] {
    if (!pageable_to || pageable_from) CheckLive(to, size);
    if (!pageable_from) CheckLive(from, size);
    std::memcpy(to, from, size);
  });
}

Result Machine::Set(void* address, int value, uint64_t size, Stream* stream) {
  return Enqueue(stream, [=, this] {
    CheckLive(address, size);
    std::memset(address, value, size);
  });
}

Result Machine::Launch(const void* handle, Grid grid, const void* parameter, Stream* stream) {
  if (kernels_.empty())
    kernels_ = LoadPtx(Exists("device.ptx") ? PathOf("device.ptx") : built_ptx_);
  const Kernel& kernel = kernels_.at(names_.at(handle));
  if (grid.blocks == 0 || grid.blocks > INT32_MAX || grid.threads > kernel.most_threads ||
      grid.threads % kWarpSize != 0) {
    return kInvalidConfiguration;
  }
  ++counts_["launches"];
  launched_.insert(&kernel);
  const auto* first = static_cast<const uint8_t*>(parameter);
  const std::vector<uint8_t> copy(first, first + kernel.In(Space::kParameter).size);
  return Enqueue(stream, [this, &kernel, grid, copy, device = current_device] {
    if (Exists("ruined")) {
      ruined_.insert(device);
    } else {
      RunKernel(kernel, grid, copy, device, allocations_);
    }
  });
}

void Machine::WriteReport() const {
  std::ofstream file(PathOf("report.json"));
  file << "{";
  for (const auto& [name, count] : counts_) file << '"' << name << "\": " << count << ", ";
  file << "\"kernels\": " << names_.size() << ", \"kernels_launched\": " << launched_.size()
       << ", \"allocations\": " << allocations_.count() << ", \"contexts\": [";
  for (const int device : contexts_) file << (device == *contexts_.begin() ? "" : ", ") << device;
  file << "]}\n";
}

}  // namespace sameseed::emulator
