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
inline constexpr const char* kLockName = "sameseed.lock";
inline constexpr const char* kLayoutName = "sameseed.layout";
// The safetensors file of a model's computed buffers, and its name while there are no weights.
inline constexpr const char* kBuffersName = "model-buffers.safetensors";
inline constexpr const char* kHeldBuffersName = "sameseed.buffers";

// The text of an index. `files` has the file of each tensor.
std::string FormatIndex(const std::map<std::string, std::string>& files, uint64_t total_size);

// Writers of one folder hold this one at a time, while they look at its files or change them.
class FolderTurn {
 public:
  // Waits for any other writer. The folder must exist.
  static absl::StatusOr<std::unique_ptr<FolderTurn>> Take(const std::string& folder);
  ~FolderTurn();

 private:
  FolderTurn(std::string path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}

  const std::string path_;
  const Descriptor file_;
};

// The names of the weight files that a CheckpointFolder would replace or remove there.
std::vector<std::string> CheckpointFilesIn(const std::string& folder);

// Not thread-safe. Other files in the folder are left alone.
class CheckpointFolder {
 public:
  // The folder is not made until Prepare. `total_size` is that of all the tensors.
  static absl::StatusOr<std::unique_ptr<CheckpointFolder>> Open(const std::string& path,
                                                                size_t files, uint64_t total_size);

  // Starts the next file, which will hold these tensors. It lasts as long as the folder.
  absl::StatusOr<OutputFile*> AddFile(const std::vector<absl::string_view>& tensors);

  const std::vector<std::string>& names() const { return names_; }

  // Once every file has been added.
  std::string index() const { return IndexFor(names_); }

  // Does all of Commit that is slow or likely to fail, and waits for any other writer's Commit.
  absl::Status Prepare();

  // Also removes the files of earlier checkpoints, and those that killed writers left.
  absl::Status Commit();

 private:
  std::string IndexFor(const std::vector<std::string>& file_names) const;
  CheckpointFolder(std::string path, std::string staging, size_t files, uint64_t total_size);

  std::string PathOf(absl::string_view name) const;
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
  std::unique_ptr<FolderTurn> turn_;  // Held from Prepare on.
  bool replaces_ = false;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_CHECKPOINT_FOLDER_H_
