#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/arithmetic.h"
#include "core/base/platform.h"

namespace sameseed::platform {
namespace {

std::string ProcPath(const Descriptor& file) { return absl::StrCat("/proc/self/fd/", file.get()); }

std::string ReadOrEmpty(const std::string& path) { return ReadSmallFile(path).value_or(""); }

// From "QUOTA PERIOD", in which a quota of "max" or -1 means none.
int ParseQuota(const std::string& text) {
  const std::vector<std::string> fields =
      absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  uint64_t quota = 0;
  uint64_t period = 0;
  if (fields.size() != 2 || !absl::SimpleAtoi(fields[0], &quota) ||
      !absl::SimpleAtoi(fields[1], &period) || period == 0) {
    return 0;
  }
  return static_cast<int>(std::min<uint64_t>(CeilDivide(quota, period), 1 << 20));
}

}  // namespace

Descriptor OpenUnnamed(const std::string& folder) {
  Descriptor file = OpenForWriting(folder, O_TMPFILE | O_WRONLY);
  // Without /proc, the file could never be given a name.
  if (!file.valid() || access(ProcPath(file).c_str(), F_OK) != 0) return {};
  return file;
}

bool GiveName(const Descriptor& unnamed, const std::string& path) {
  return linkat(AT_FDCWD, ProcPath(unnamed).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) ==
         0;
}

bool Reserve(const Descriptor& file, uint64_t bytes) {
  return fallocate(file.get(), 0, 0, static_cast<off_t>(bytes)) == 0;
}

bool Sync(const Descriptor& file) { return fdatasync(file.get()) == 0; }

std::string KernelId() { return ReadOrEmpty("/proc/sys/kernel/random/boot_id").substr(0, 8); }

int CpuQuota(const std::string& root) {
  int least = 0;
  const std::string groups = ReadOrEmpty(root + "/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(groups, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool v1 = std::count(controllers.begin(), controllers.end(), "cpu") > 0;
    if (!v1 && !fields[1].empty()) continue;
    for (std::string group = fields[2] + "/"; group.find('/') != std::string::npos;) {
      group.resize(group.rfind('/'));
      const std::string folder = absl::StrCat(root, "/sys/fs/cgroup", v1 ? "/cpu" : "", group);
      const int quota = ParseQuota(v1 ? ReadOrEmpty(folder + "/cpu.cfs_quota_us") + " " +
                                            ReadOrEmpty(folder + "/cpu.cfs_period_us")
                                      : ReadOrEmpty(folder + "/cpu.max"));
      if (quota > 0 && (least == 0 || quota < least)) least = quota;
    }
  }
  return least;
}

std::string ProcessorName() {
  const std::string info = ReadOrEmpty("/proc/cpuinfo");
  const size_t key = info.find("model name");
  if (key == std::string::npos) return "unknown processor";
  const size_t start = info.find(": ", key) + 2;
  return info.substr(start, info.find('\n', start) - start);
}

uint64_t ResidentBytes() {
  const std::string pages = ReadSmallFile("/proc/self/statm").value_or("0 0");
  return std::strtoull(&pages[pages.find(' ')], nullptr, 10) * getpagesize();
}

void AskForHugePages(void* memory, uint64_t size) {
  // One huge page covers the pages that one page of 8-byte entries can list.
  const uint64_t huge = uint64_t{1} * getpagesize() * getpagesize() / 8;
  const uint64_t skipped = -reinterpret_cast<uintptr_t>(memory) % huge;
  if (size < skipped + huge) return;
  madvise(static_cast<char*>(memory) + skipped, (size - skipped) / huge * huge, MADV_HUGEPAGE);
}

void ReleaseFreedBlocksFrom(int bytes) { mallopt(M_MMAP_THRESHOLD, bytes); }

void KeepFreedMemory(int bytes) {
  mallopt(M_TRIM_THRESHOLD, bytes);
  mallopt(M_MXFAST,
          0);  // Joining a million blocks later, when they have left the cache, is slower.
}

}  // namespace sameseed::platform
