// Writing tasks to a file, or to a folder in Hugging Face's layout.
#ifndef SAMESEED_CORE_IO_WEIGHT_WRITER_H_
#define SAMESEED_CORE_IO_WEIGHT_WRITER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/io/checkpoint_folder.h"
#include "core/io/header.h"
#include "core/io/output_file.h"

namespace sameseed {

// Nothing appears, and nothing is replaced, before Commit.
class WeightWriter {
 public:
  // A file of a folder: its name, the bytes that it starts with, and the tasks that follow those.
  struct Contents {
    std::string name;
    FileHeader header;
  };

  // Without `max_file_size`, the path's ending picks safetensors, npy or raw bytes. With it, the
  // path is a folder. Refuses what the format cannot hold, and what the disk has no room for.
  static absl::StatusOr<WeightWriter> Open(const std::string& path, absl::Span<const Task> tasks,
                                           std::optional<uint64_t> max_file_size);

  // If true, writes must come in order and one at a time. Otherwise they are thread-safe.
  bool sequential() const { return file_ != nullptr && file_->sequential(); }

  // The size of all the files together.
  uint64_t size() const { return size_; }

  // One for each file of a folder, and then one for the index. The tasks come in their own order.
  const std::vector<Contents>& contents() const { return contents_; }

  // `offset` counts from the start of the task's bytes.
  absl::Status Write(size_t task, uint64_t offset, absl::Span<const uint8_t> bytes) const;

  // Does all of Commit that is slow or likely to fail.
  absl::Status Prepare() { return file_ != nullptr ? file_->Prepare() : folder_->Prepare(); }
  absl::Status Commit() { return file_ != nullptr ? file_->Commit() : folder_->Commit(); }

 private:
  struct Place {
    OutputFile* file;
    uint64_t offset;
  };
  using Headers = std::vector<std::pair<OutputFile*, FileHeader>>;

  WeightWriter() = default;
  absl::StatusOr<Headers> OpenFile(const std::string& path, absl::Span<const Task> tasks);
  absl::StatusOr<Headers> OpenFolder(const std::string& path, absl::Span<const Task> tasks,
                                     uint64_t max_size);

  std::unique_ptr<OutputFile> file_;  // Exactly one of these two is set.
  std::unique_ptr<CheckpointFolder> folder_;
  std::vector<Place> places_;
  std::vector<Contents> contents_;
  uint64_t size_ = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_WEIGHT_WRITER_H_
