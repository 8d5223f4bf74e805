#include "core/io/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/match.h"
#include "core/base/platform.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

std::string FollowLinks(fs::path path) {
  std::error_code error;
  for (int hops = 0; hops < 40 && fs::is_symlink(path, error); ++hops) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

std::string FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

absl::Status IsAFolder(const std::string& path) {
  return BadInput(Printable(path), ": is a folder; name a file");
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path) {
  const bool to_stdout = IsStandardOutput(path);
  std::unique_ptr<OutputFile> file(new OutputFile(to_stdout ? "standard output" : path));
  struct stat existing = {};
  const bool exists = !to_stdout && stat(path.c_str(), &existing) == 0;
  if (path.empty()) return BadInput("the output's name is empty");
  if (absl::EndsWith(path, "/")) return IsAFolder(path);
  if (!to_stdout && !exists && errno != ENOENT) return FileError("create", path);
  if (to_stdout || (exists && !S_ISREG(existing.st_mode) && !S_ISDIR(existing.st_mode))) {
    file->file_ = to_stdout ? Descriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1))
                            : OpenForWriting(path, O_WRONLY);
    if (!file->file_.valid()) return FileError("open", file->path_);
    file->sequential_ = to_stdout || lseek(file->file_.get(), 0, SEEK_CUR) < 0;
    return file;
  }
  const std::string target = FollowLinks(path);
  TemporaryName::RemoveAbandoned(FolderOf(target));
  SAMESEED_RETURN_IF_ERROR(file->Stage(target, FolderOf(target)));
  return file;
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::CreateStaged(const std::string& path,
                                                                     const std::string& staging) {
  std::unique_ptr<OutputFile> file(new OutputFile(path));
  SAMESEED_RETURN_IF_ERROR(file->Stage(path, staging));
  return file;
}

absl::Status OutputFile::Stage(const std::string& target, const std::string& staging) {
  target_ = target;
  staging_ = staging;
  struct stat existing = {};
  replaces_ = lstat(target.c_str(), &existing) == 0;
  const bool regular = replaces_ && S_ISREG(existing.st_mode);
  if (replaces_ && S_ISDIR(existing.st_mode)) return IsAFolder(path_);
  if (regular && access(target.c_str(), W_OK) != 0) return FileError("replace", path_);
  file_ = platform::OpenUnnamed(staging);
  if (file_.valid()) {
    Claim(file_);
  } else {
    do {  // Until it is claimed, another run may take it for abandoned.
      temporary_ = std::make_unique<TemporaryName>(staging);
      file_ = OpenForWriting(temporary_->path(), O_CREAT | O_EXCL | O_WRONLY);
      if (!file_.valid()) return FileError("create", path_);
    } while (!Claim(file_));
  }
  if (regular) fchmod(file_.get(), existing.st_mode & 0777);
  return absl::OkStatus();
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
  if (target_.empty() || bytes == 0 || platform::Reserve(file_, bytes)) {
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

absl::Status OutputFile::Prepare(bool sync) {
  if (target_.empty() || std::exchange(prepared_, true)) return absl::OkStatus();
  // Without this, a power cut just after the rename could lose both the old file and the new one.
  if ((replaces_ || sync) && !platform::Sync(file_) && errno != EINVAL)
    return FileError("write", path_);
  if (temporary_ == nullptr) {
    temporary_ = std::make_unique<TemporaryName>(FolderOf(target_));
    if (!platform::GiveName(file_, temporary_->path())) {
      return FileError("create", path_);
    }
  }
  // Network file systems report a full disk only when a descriptor is closed.
  const int copy = fcntl(file_.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  return copy >= 0 && close(copy) != 0 ? FileError("write", path_) : absl::OkStatus();
}

bool OutputFile::LinkAs(const std::string& path) const {
  return link(temporary_->path().c_str(), path.c_str()) == 0;
}

absl::Status OutputFile::Commit() {
  if (target_.empty()) return absl::OkStatus();
  SAMESEED_RETURN_IF_ERROR(Prepare());
  if (rename(temporary_->path().c_str(), target_.c_str()) != 0) return FileError("create", path_);
  temporary_ = nullptr;
  file_ = Descriptor();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, absl::string_view bytes) {
  SAMESEED_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file, OutputFile::Create(path));
  SAMESEED_RETURN_IF_ERROR(file->WriteAt(0, bytes));
  return file->Commit();
}

}  // namespace sameseed
