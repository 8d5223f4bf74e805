#include "core/io/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <random>

#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

// A signal handler can take no lock, so the names in use sit in a fixed table.
std::array<std::atomic<const char*>, 4096> temporary_names;

std::string FollowLinks(fs::path path) {
  std::error_code error;
  for (int hops = 0; hops < 40 && fs::is_symlink(path, error); ++hops) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

std::string ProcPath(const Descriptor& file) { return absl::StrCat("/proc/self/fd/", file.get()); }

}  // namespace

class OutputFile::TemporaryName {
 public:
  explicit TemporaryName(const std::string& folder)
      : name_(absl::StrCat(folder, "/.sameseed-", getpid(), "-", absl::Hex(std::random_device()()),
                           ".part")) {
    for (std::atomic<const char*>& slot : temporary_names) {
      const char* vacant = nullptr;
      if (!slot.compare_exchange_strong(vacant, name_.c_str())) continue;
      slot_ = &slot;
      break;
    }
  }
  TemporaryName(const TemporaryName&) = delete;
  TemporaryName& operator=(const TemporaryName&) = delete;
  ~TemporaryName() {
    unlink(name_.c_str());
    if (slot_ != nullptr) *slot_ = nullptr;
  }

  const char* get() const { return name_.c_str(); }

 private:
  const std::string name_;
  std::atomic<const char*>* slot_ = nullptr;
};

void OutputFile::RemoveTemporaries() {
  for (const std::atomic<const char*>& slot : temporary_names) {
    if (const char* name = slot) unlink(name);
  }
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {}

OutputFile::~OutputFile() = default;

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path,
                                                               const std::string& staging) {
  const bool to_stdout = IsStandardOutput(path);
  std::unique_ptr<OutputFile> file(new OutputFile(to_stdout ? "standard output" : path));
  struct stat existing = {};
  const bool exists = !to_stdout && stat(path.c_str(), &existing) == 0;
  if (path.empty()) return BadInput("the output's name is empty");
  if ((exists && S_ISDIR(existing.st_mode)) || absl::EndsWith(path, "/")) {
    return BadInput(Printable(path), ": is a folder; name a file");
  }
  if (!to_stdout && !exists && errno != ENOENT) return FileError("create", path);
  if (to_stdout || (exists && !S_ISREG(existing.st_mode))) {
    file->file_ =
        Descriptor(to_stdout ? dup(STDOUT_FILENO) : open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file->file_.valid()) return FileError("open", file->path_);
    file->sequential_ = to_stdout || lseek(file->file_.get(), 0, SEEK_CUR) < 0;
    return file;
  }
  if (exists && access(path.c_str(), W_OK) != 0) return FileError("replace", path);
  file->replaces_ = exists;
  SAMESEED_RETURN_IF_ERROR(file->OpenStaged(staging));
  if (exists) fchmod(file->file_.get(), existing.st_mode & 0777);
  return file;
}

absl::Status OutputFile::OpenStaged(const std::string& staging) {
  target_ = FollowLinks(path_);
  staging_ = staging.empty() ? fs::path(target_).parent_path().string() : staging;
  if (staging_.empty()) staging_ = ".";
  file_ = Descriptor(open(staging_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (file_.valid() && access(ProcPath(file_).c_str(), F_OK) == 0) return absl::OkStatus();
  temporary_ = std::make_unique<TemporaryName>(staging_);
  file_ = Descriptor(open(temporary_->get(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
  return file_.valid() ? absl::OkStatus() : FileError("create", path_);
}

absl::Status OutputFile::CheckSpace(uint64_t bytes) const {
  struct statvfs space = {};
  if (target_.empty() || fstatvfs(file_.get(), &space) != 0 || space.f_blocks == 0) {
    return absl::OkStatus();
  }
  const double free = static_cast<double>(space.f_bavail) * static_cast<double>(space.f_frsize);
  if (static_cast<double>(bytes) <= free) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat("not enough disk space in ", Printable(staging_), ": ",
                                         FormatBytes(static_cast<double>(bytes)), " is needed and ",
                                         FormatBytes(free), " is free"));
}

absl::Status OutputFile::Reserve(uint64_t bytes) {
  if (target_.empty() || bytes == 0 ||
      fallocate(file_.get(), 0, 0, static_cast<off_t>(bytes)) == 0) {
    return absl::OkStatus();
  }
  const bool no_room = errno == ENOSPC || errno == EFBIG || errno == EDQUOT;
  return no_room ? FileError("write", path_) : absl::OkStatus();
}

absl::Status OutputFile::WriteAt(uint64_t offset, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t wrote =
        sequential_ ? write(file_.get(), bytes.data(), bytes.size())
                    : pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (wrote >= 0) {
      bytes.remove_prefix(wrote);
      offset += wrote;
    } else if (errno == EAGAIN) {
      pollfd writable = {file_.get(), POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return FileError("write", path_);
    }
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Prepare() {
  if (target_.empty() || !file_.valid()) return absl::OkStatus();
  // Without this, a power cut just after the rename could lose both the old file and the new one.
  if (replaces_ && fdatasync(file_.get()) != 0 && errno != EINVAL) return FileError("write", path_);
  if (temporary_ == nullptr) {
    temporary_ = std::make_unique<TemporaryName>(staging_);
    if (linkat(AT_FDCWD, ProcPath(file_).c_str(), AT_FDCWD, temporary_->get(), AT_SYMLINK_FOLLOW) !=
        0) {
      return FileError("create", path_);
    }
  }
  // Network file systems report a full disk only when a descriptor is closed.
  if (const int copy = dup(file_.get()); copy >= 0 && close(copy) != 0)
    return FileError("write", path_);
  file_ = Descriptor();
  return absl::OkStatus();
}

absl::Status OutputFile::Commit() {
  if (target_.empty()) return absl::OkStatus();
  SAMESEED_RETURN_IF_ERROR(Prepare());
  if (rename(temporary_->get(), target_.c_str()) != 0) return FileError("create", path_);
  temporary_ = nullptr;
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, absl::string_view bytes) {
  SAMESEED_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file, OutputFile::Create(path));
  SAMESEED_RETURN_IF_ERROR(file->WriteAt(0, bytes));
  return file->Commit();
}

}  // namespace sameseed
