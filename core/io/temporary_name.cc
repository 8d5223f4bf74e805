#include "core/io/temporary_name.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/platform.h"

namespace sameseed {
namespace {

// A signal handler can take no lock, so the names in use sit in a fixed table.
std::array<std::atomic<const char*>, 4096> names_in_use;

// Some shared file systems keep each kernel's locks to itself, so a name says whose file it is.
const std::string& OwnPrefix() {
  static const auto* const prefix =
      new std::string(absl::StrCat(".sameseed-", platform::KernelId(), "-"));
  return *prefix;
}

}  // namespace

std::string UniqueHiddenName() {
  return absl::StrCat(OwnPrefix(), getpid(), "-", absl::Hex(std::random_device()()));
}

bool Claim(const Descriptor& file) {
  while (flock(file.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
  struct stat status = {};
  return fstat(file.get(), &status) != 0 || status.st_nlink > 0;
}

TemporaryName::TemporaryName(const std::string& folder)
    : path_(absl::StrCat(folder, "/", UniqueHiddenName(), ".part")) {
  for (std::atomic<const char*>& slot : names_in_use) {
    const char* vacant = nullptr;
    if (!slot.compare_exchange_strong(vacant, path_.c_str())) continue;
    slot_ = &slot;
    break;
  }
}

TemporaryName::~TemporaryName() {
  unlink(path_.c_str());
  if (slot_ != nullptr) *slot_ = nullptr;
}

void TemporaryName::RemoveAbandoned(const std::string& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!absl::StartsWith(name, ".sameseed-") || !absl::EndsWith(name, ".part")) continue;
    std::error_code gone;
    const auto yesterday = std::filesystem::file_time_type::clock::now() - std::chrono::hours(24);
    if (!absl::StartsWith(name, OwnPrefix()) && entry->last_write_time(gone) > yesterday) continue;
    const int access = entry->is_directory(gone) ? O_RDONLY : O_WRONLY;
    const Descriptor file = OpenForWriting(entry->path(), access | O_NOFOLLOW | O_NONBLOCK);
    if (file.valid() && flock(file.get(), LOCK_EX | LOCK_NB) == 0)
      std::filesystem::remove_all(entry->path(), gone);
  }
}

void TemporaryName::RemoveAll() {
  for (const std::atomic<const char*>& slot : names_in_use) {
    if (const char* name = slot) unlink(name);
  }
}

}  // namespace sameseed
