// Replacing the checkpoint in a Hugging Face folder, so that whenever the writer is killed, the
// folder loads as the old model or as the new one.
//
// Several files cannot be renamed at once, and the new ones want the old ones' names. So they first
// get hidden names as well, and an index that lists those goes in: that one rename changes the
// model. The files then take their real names at leisure, and the real index goes in last.
#ifndef SAMESEED_CORE_IO_CHECKPOINT_FOLDER_H_
#define SAMESEED_CORE_IO_CHECKPOINT_FOLDER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/io/output_file.h"

namespace sameseed {

inline constexpr absl::string_view kIndexName = "model.safetensors.index.json";
inline constexpr absl::string_view kLoneFileName = "model.safetensors";

// Not thread-safe. Other files in the folder are left alone.
class CheckpointFolder {
 public:
  // The folder is not made until Prepare. `total_size` is that of all the tensors.
  static absl::StatusOr<std::unique_ptr<CheckpointFolder>> Open(const std::string& path,
                                                                size_t files, uint64_t total_size);
  ~CheckpointFolder();

  // Starts the next file, which will hold these tensors. It lasts as long as the folder.
  absl::StatusOr<OutputFile*> AddFile(const std::vector<absl::string_view>& tensors);

  // Of the index, once every file has been added.
  uint64_t index_size() const { return FormatIndex(names_).size(); }

  // Does all of Commit that is slow or likely to fail, and waits for any other writer's Commit.
  absl::Status Prepare();

  // Also removes the files of earlier checkpoints, and those that killed writers left.
  absl::Status Commit();

 private:
  CheckpointFolder(std::string path, std::string staging, size_t files, uint64_t total_size);

  std::string PathOf(absl::string_view name) const;
  std::string FormatIndex(const std::vector<std::string>& file_names) const;
  absl::StatusOr<std::unique_ptr<OutputFile>> PrepareIndex(
      const std::vector<std::string>& file_names) const;
  absl::Status SwitchModels();
  absl::Status Remove(absl::string_view name) const;
  absl::Status RemoveOutdated() const;

  const std::string path_;
  const std::string staging_;
  const uint64_t total_size_;
  std::vector<std::string> names_;
  std::vector<std::unique_ptr<OutputFile>> files_;
  std::map<std::string, size_t> tensors_;  // The number of each one's file.
  std::unique_ptr<OutputFile> index_;
  Descriptor turn_;  // Locked from Prepare on, so that writers commit one at a time.
  bool replaces_ = false;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_CHECKPOINT_FOLDER_H_
