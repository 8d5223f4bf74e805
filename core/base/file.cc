#include "core/base/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {

absl::Status FileError(absl::string_view action, absl::string_view path) {
  const int error = errno;
  return {error == EACCES ? absl::StatusCode::kPermissionDenied : absl::StatusCode::kAborted,
          absl::StrCat("cannot ", action, " ", Printable(path), ": ",
                       std::generic_category().message(error))};
}

Descriptor::~Descriptor() {
  if (valid()) close(fd_);
}

Descriptor OpenForWriting(const std::string& path, int flags) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!file.valid() || file.get() > STDERR_FILENO) return file;
  return Descriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

Descriptor OwnSocket(int socket, bool blocking) {
  if (socket >= 0) fcntl(socket, F_SETFD, FD_CLOEXEC);
  if (socket >= 0 && !blocking) fcntl(socket, F_SETFL, O_NONBLOCK);
  return Descriptor(socket);
}

absl::StatusOr<Descriptor> OpenForReading(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.valid()) return file;
  if (errno == ENOENT || errno == ENOTDIR) return BadInput(Printable(path), ": no such file");
  return FileError("open", path);
}

absl::Status ReadAt(const Descriptor& file, absl::string_view path, uint64_t offset, void* out,
                    size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(file.get(), static_cast<char*>(out) + done, size - done,
                              static_cast<off_t>(offset + done));
    if (got == 0) return BadInput(Printable(path), ": the file is truncated");
    if (got < 0 && errno != EINTR) return FileError("read", path);
    done += std::max<ssize_t>(got, 0);
  }
  return absl::OkStatus();
}

absl::Status ReadMore(const Descriptor& file, absl::string_view path, size_t most,
                      std::string& bytes) {
  while (bytes.size() < most) {
    const size_t held = bytes.size();
    bytes.resize(std::min(most, held + (64 << 10)));
    const ssize_t got = read(file.get(), &bytes[held], bytes.size() - held);
    bytes.resize(held + std::max<ssize_t>(got, 0));
    if (got == 0) break;
    if (got < 0 && errno == EISDIR) return BadInput(Printable(path), ": is a folder, not a file");
    if (got < 0 && errno != EINTR) return FileError("read", path);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  constexpr size_t kMost = 16 << 20;
  SAMESEED_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  std::string bytes;
  SAMESEED_RETURN_IF_ERROR(ReadMore(file, path, kMost + 1, bytes));
  if (bytes.size() > kMost) return BadInput(Printable(path), ": is over the limit of 16 MiB");
  return bytes;
}

}  // namespace sameseed
