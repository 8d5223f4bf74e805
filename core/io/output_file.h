// A file that appears under its name only when it is complete.
#ifndef SAMESEED_CORE_IO_OUTPUT_FILE_H_
#define SAMESEED_CORE_IO_OUTPUT_FILE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/file.h"
#include "core/io/temporary_name.h"

namespace sameseed {

inline bool IsStandardOutput(absl::string_view path) {
  return path == "-" || path == "/dev/stdout";
}

// Until Prepare the file has no name at all, so not even SIGKILL leaves anything behind. From then
// on, and from the start where the file system cannot do that, it has a TemporaryName.
class OutputFile {
 public:
  // A symbolic link is followed. "-", pipes and devices are written directly.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& path);

  // Replaces whatever has the name, even a link. The file's folder may be missing until Prepare;
  // `staging` is one that exists on the same file system.
  static absl::StatusOr<std::unique_ptr<OutputFile>> CreateStaged(const std::string& path,
                                                                  const std::string& staging);

  // If true, writes must come in order and one at a time. Otherwise they are thread-safe.
  bool sequential() const { return sequential_; }

  // Fails unless the file system has this much room.
  absl::Status CheckSpace(uint64_t bytes) const;

  // Sets the space aside, where the file system can.
  absl::Status Reserve(uint64_t bytes);

  absl::Status WriteAt(uint64_t offset, absl::string_view bytes);

  // Does all of Commit that is slow or likely to fail. The bytes are synced to disk if they replace
  // a file, or if `sync`.
  absl::Status Prepare(bool sync = false);

  // Once prepared, gives the file a second name. Returns false if that cannot be done.
  bool LinkAs(const std::string& path) const;

  absl::Status Commit();

 private:
  explicit OutputFile(std::string path);
  absl::Status Stage(const std::string& target, const std::string& staging);

  const std::string path_;
  std::string target_;  // After symbolic links. Empty if written directly.
  std::string staging_;
  Descriptor file_;
  std::unique_ptr<TemporaryName> temporary_;
  bool sequential_ = false;
  bool replaces_ = false;
  bool prepared_ = false;
};

// Writes a whole small file, or standard output for "-".
absl::Status WriteFile(const std::string& path, absl::string_view bytes);

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_OUTPUT_FILE_H_
