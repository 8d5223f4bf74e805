// A file that appears under its name only when it is complete.
#ifndef SAMESEED_CORE_IO_OUTPUT_FILE_H_
#define SAMESEED_CORE_IO_OUTPUT_FILE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/file.h"

namespace sameseed {

inline bool IsStandardOutput(absl::string_view path) {
  return path == "-" || path == "/dev/stdout";
}

// Until Commit the file has no name at all, so not even SIGKILL leaves anything behind. Where the
// file system cannot do that it has a hidden name, which the destructor or RemoveTemporaries
// removes. "-", pipes and devices are written directly.
class OutputFile {
 public:
  // The file's folder may be missing for now if `staging` names one on the same file system.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& path,
                                                            const std::string& staging = "");
  ~OutputFile();

  // If true, writes must come in order and one at a time. Otherwise they are thread-safe.
  bool sequential() const { return sequential_; }

  // Fails unless the file system has this much room.
  absl::Status CheckSpace(uint64_t bytes) const;

  // Sets the space aside, where the file system can.
  absl::Status Reserve(uint64_t bytes);

  absl::Status WriteAt(uint64_t offset, absl::string_view bytes);

  // Does all of Commit that is slow or likely to fail, so that several files can be swapped in
  // nearly at once.
  absl::Status Prepare();
  absl::Status Commit();

  // For a signal handler: removes every hidden name that is in use.
  static void RemoveTemporaries();

 private:
  class TemporaryName;

  explicit OutputFile(std::string path);
  absl::Status OpenStaged(const std::string& staging);

  const std::string path_;
  std::string target_;  // After symbolic links. Empty if written directly.
  std::string staging_;
  Descriptor file_;
  std::unique_ptr<TemporaryName> temporary_;
  bool sequential_ = false;
  bool replaces_ = false;
};

// Writes a whole small file, or standard output for "-".
absl::Status WriteFile(const std::string& path, absl::string_view bytes);

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_OUTPUT_FILE_H_
