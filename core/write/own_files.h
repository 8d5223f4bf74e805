// In a folder, sameseed replaces or deletes only files that it can show that it wrote, and that are
// unchanged since. Every writer of folders asks here first, and records here what it writes.
#ifndef SAMESEED_CORE_WRITE_OWN_FILES_H_
#define SAMESEED_CORE_WRITE_OWN_FILES_H_

#include <compare>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/library/context.h"
#include "core/library/weights.h"

namespace sameseed {

inline constexpr absl::string_view kRecordName = "sameseed.files";

// A file, by its path within a folder.
struct FileRecord {
  auto operator<=>(const FileRecord&) const = default;  // NOLINT(modernize-use-nullptr)

  std::string name;
  uint64_t size = 0;
  uint64_t crc64 = 0;
};

absl::StatusOr<FileRecord> HashFile(const std::filesystem::path& folder, const std::string& name,
                                    const Context& context);

// The records in a folder's sameseed.files. A line that cannot be read vouches for nothing.
std::set<FileRecord> RecordsIn(const std::filesystem::path& folder);

// For one thread at a time. Call each method while holding the folder's FolderTurn.
class OwnFiles {
 public:
  // Weights that are not recorded are ours if they match the folder's lock, or else `request`,
  // which may be null. With `force`, anything may be lost.
  OwnFiles(std::filesystem::path folder, std::shared_ptr<const Weights> request, bool force);

  // Refuses unless each of these files is absent, or ours, or equal to one of those `coming`. A
  // second call reads only the files that have changed since the first.
  absl::Status Claim(const std::vector<std::string>& names, const std::vector<FileRecord>& coming,
                     const Context& context);

  // Call these before the first file is put in place and after the last, so that the record covers
  // whichever files a killed writer leaves.
  absl::Status Announce(const std::vector<FileRecord>& coming) const;
  absl::Status Conclude(const std::vector<FileRecord>& written) const;

 private:
  using Stamp = std::pair<uintmax_t, std::filesystem::file_time_type>;

  absl::StatusOr<bool> Matches(const std::vector<std::string>& names, bool by_lock,
                               const Context& context) const;
  bool ListsOnly(const std::string& index, const std::set<std::string>& ours) const;

  const std::filesystem::path folder_;
  const std::shared_ptr<const Weights> request_;
  const bool force_;
  std::map<std::string, Stamp> claimed_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_WRITE_OWN_FILES_H_
