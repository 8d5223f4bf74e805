// Hidden names for files on their way into place. The writer holds a lock on each such file, which
// the system drops when it dies; so a later run can tell what has been abandoned.
#ifndef SAMESEED_CORE_IO_TEMPORARY_NAME_H_
#define SAMESEED_CORE_IO_TEMPORARY_NAME_H_

#include <atomic>
#include <string>

#include "absl/status/status.h"
#include "core/base/file.h"

namespace sameseed {

// Removes the name when destroyed.
class TemporaryName {
 public:
  // A new name, which no file has yet.
  explicit TemporaryName(const std::string& folder);
  TemporaryName(const TemporaryName&) = delete;
  TemporaryName& operator=(const TemporaryName&) = delete;
  ~TemporaryName();

  const std::string& path() const { return path_; }

  // Removes the files and folders in a folder that have such a name and no living writer. Another
  // host's must also have lain unchanged for a day.
  static void RemoveAbandoned(const std::string& folder);

  // For a signal handler: removes every name that this process is using.
  static void RemoveAll();

 private:
  const std::string path_;
  std::atomic<const char*>* slot_ = nullptr;
};

// Waits for the lock on a file, where its file system has locks. Returns whether it still has a
// name.
bool Claim(const Descriptor& file);

// ".sameseed-", and then text that no other call gives.
std::string UniqueHiddenName();

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_TEMPORARY_NAME_H_
