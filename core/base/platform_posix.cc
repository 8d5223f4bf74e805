#include <fcntl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_format.h"
#include "core/base/platform.h"

namespace sameseed::platform {
namespace {

utsname Names() {
  utsname names = {};
  uname(&names);
  return names;
}

}  // namespace

Descriptor OpenUnnamed(const std::string& /*folder*/) { return {}; }

bool GiveName(const Descriptor& /*unnamed*/, const std::string& /*path*/) {
  errno = ENOTSUP;
  return false;
}

// The space is not taken, so a disk that fills up later fails a write instead.
bool Reserve(const Descriptor& file, uint64_t bytes) {
  return ftruncate(file.get(), static_cast<off_t>(bytes)) == 0;
}

bool Sync(const Descriptor& file) {
#if defined(F_FULLFSYNC)
  // The fsync of macOS leaves the bytes in the drive's cache. Some file systems have nothing
  // better.
  if (fcntl(file.get(), F_FULLFSYNC) == 0) return true;
#endif
  return fsync(file.get()) == 0;
}

std::string KernelId() {
  return absl::StrFormat("%08x", static_cast<uint32_t>(std::hash<std::string>()(Names().nodename)));
}

int CpuQuota(const std::string& /*root*/) { return 0; }

std::string ProcessorName() { return Names().machine; }

uint64_t ResidentBytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
#if defined(__APPLE__)
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * uint64_t{1024};
#endif
}

void AskForHugePages(void* /*memory*/, uint64_t /*size*/) {}
void ReleaseFreedBlocksFrom(int /*bytes*/) {}
void KeepFreedMemory(int /*bytes*/) {}

}  // namespace sameseed::platform
