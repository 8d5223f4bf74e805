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
#include "core/io/header.h"
#include "core/io/output_file.h"

namespace sameseed {

inline constexpr absl::string_view kIndexName = "model.safetensors.index.json";

// Nothing appears, and nothing is replaced, before Commit.
class WeightWriter {
 public:
  // Without `max_file_size`, the path's ending picks safetensors, npy or raw bytes. With it, the
  // path is a folder. Refuses what the format cannot hold, and what the disk has no room for.
  static absl::StatusOr<WeightWriter> Open(const std::string& path, absl::Span<const Task> tasks,
                                           std::optional<uint64_t> max_file_size);

  // If true, writes must come in order and one at a time. Otherwise they are thread-safe.
  bool sequential() const { return files_[0]->sequential(); }
  uint64_t size() const { return size_; }

  absl::Status Write(size_t task, uint64_t offset, absl::Span<const uint8_t> bytes) const;

  // Does all of Commit that is slow or likely to fail.
  absl::Status Prepare();

  // In a folder, also removes the files of any checkpoint that this one replaces, since
  // Transformers might load them instead.
  absl::Status Commit();

 private:
  struct Place {
    OutputFile* file;
    uint64_t offset;
  };

  WeightWriter() = default;
  absl::Status OpenFolder(const std::string& path, absl::Span<const Task> tasks, uint64_t max_size);
  absl::Status Add(const std::string& path, const std::string& staging, FileHeader header);
  absl::Status Start();

  std::string folder_;
  std::vector<std::string> names_;  // Of the files in the folder.
  std::vector<std::unique_ptr<OutputFile>> files_;
  std::vector<FileHeader> headers_;
  std::vector<Place> places_;
  uint64_t size_ = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_WEIGHT_WRITER_H_
