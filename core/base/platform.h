// The calls that only Linux has. platform_linux.cc makes them, and platform_posix.cc has forms for
// other systems, which keep the same promises about files.
#ifndef SAMESEED_CORE_BASE_PLATFORM_H_
#define SAMESEED_CORE_BASE_PLATFORM_H_

#include <cstdint>
#include <string>

#include "core/base/file.h"

namespace sameseed::platform {

// A file in that folder's file system that has no name, and so vanishes if the process is killed.
// It is invalid where there are no such files, and the caller must then use a temporary name.
Descriptor OpenUnnamed(const std::string& folder);

// These three return false and set errno if they fail.
bool GiveName(const Descriptor& unnamed, const std::string& path);
// Makes an empty file this long, and takes the disk space for it if the system can.
bool Reserve(const Descriptor& file, uint64_t bytes);
// Waits until the file's bytes would outlast a power cut.
bool Sync(const Descriptor& file);

// Eight characters that are the same for all processes that see each other's file locks.
std::string KernelId();

// The quota, rounded up to whole processors, of the control groups that `root`/proc/self/cgroup
// names and of their ancestors. 0 if there is none.
int CpuQuota(const std::string& root = "");

std::string ProcessorName();

// The memory that this process holds or, where that is unknown, the most that it has held.
uint64_t ResidentBytes();

// These are hints, which other systems ignore.
void AskForHugePages(void* memory, uint64_t size);
// Blocks of this size or more go back to the system as soon as they are freed.
void ReleaseFreedBlocksFrom(int bytes);
// This much of the smaller blocks is kept once it is freed, and is joined up as it is freed.
void KeepFreedMemory(int bytes);

}  // namespace sameseed::platform

#endif  // SAMESEED_CORE_BASE_PLATFORM_H_
