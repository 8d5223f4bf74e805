// Reading files, and errors from the operating system.
#ifndef SAMESEED_CORE_BASE_FILE_H_
#define SAMESEED_CORE_BASE_FILE_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed {

// "cannot ACTION PATH: reason", from errno. Never INVALID_ARGUMENT.
absl::Status FileError(absl::string_view action, absl::string_view path);

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// As open(2), but never with the number of a standard stream, which a host program may have closed
// and yet still print to.
Descriptor OpenForWriting(const std::string& path, int flags);

// Owns a new socket, or -1, and keeps it from any program that this one starts.
Descriptor OwnSocket(int socket, bool blocking);

// A path that does not exist is the caller's mistake, and so INVALID_ARGUMENT.
absl::StatusOr<Descriptor> OpenForReading(const std::string& path);

// Reads exactly `size` bytes at `offset`. Thread-safe.
absl::Status ReadAt(const Descriptor& file, absl::string_view path, uint64_t offset, void* out,
                    size_t size);

// Appends to `bytes` until the file ends or `bytes` holds `most`. Works on pipes.
absl::Status ReadMore(const Descriptor& file, absl::string_view path, size_t most,
                      std::string& bytes);

// The whole of a file of at most 16 MiB, such as a certificate.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_FILE_H_
