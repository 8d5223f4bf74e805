#include "core/io/weight_writer.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/npy.h"
#include "core/io/safetensors.h"

namespace sameseed {
namespace {

absl::StatusOr<FileHeader> HeaderFor(const std::string& path, absl::Span<const Task> tasks) {
  if (absl::EndsWithIgnoreCase(path, ".safetensors")) return SafetensorsHeader(tasks);
  const bool npy = absl::EndsWithIgnoreCase(path, ".npy");
  if (tasks.size() != 1) {
    const bool scaled = !tasks.empty() && tasks.size() == tasks[0].encoding().parts().size();
    return BadInput(npy ? "npy" : "raw", " output holds one tensor, but ",
                    scaled ? "a scaled tensor comes with a tensor of scales"
                           : absl::StrCat("there are ", tasks.size()),
                    "; write a .safetensors file", scaled ? "" : ", or pick one with --only");
  }
  return npy ? NpyHeader(tasks[0]) : FileHeader{"", {0}, tasks[0].bytes()};
}

// Fills files in the model's order. A tensor stays with its scales, and one that is too large for
// any file gets a file to itself.
std::vector<absl::Span<const Task>> SplitIntoFiles(absl::Span<const Task> tasks,
                                                   uint64_t max_size) {
  constexpr uint64_t kEmptyFileBound = 56;
  std::vector<absl::Span<const Task>> files;
  size_t first = 0;
  uint64_t size = kEmptyFileBound;
  uint64_t data = 0;
  for (size_t i = 0; i < tasks.size();) {
    const size_t count = tasks[i].encoding().parts().size();
    uint64_t bound = 0;
    for (const Task& task : tasks.subspan(i, count)) bound += SafetensorsSizeBound(task);
    const uint64_t bytes = BytesOf(tasks.subspan(i, count));
    const bool full = SaturatingAdd(size, bound) > max_size ||
                      (size - data) + (bound - bytes) > kMaxSafetensorsHeader;
    if (full && i > first) {
      files.push_back(tasks.subspan(first, i - first));
      first = i;
      size = kEmptyFileBound;
      data = 0;
    }
    size += bound;
    data += bytes;
    i += count;
  }
  files.push_back(tasks.subspan(first));
  return files;
}

}  // namespace

absl::StatusOr<WeightWriter> WeightWriter::Open(const std::string& path,
                                                absl::Span<const Task> tasks,
                                                std::optional<uint64_t> max_file_size) {
  WeightWriter writer;
  SAMESEED_ASSIGN_OR_RETURN(const Headers headers,
                            max_file_size ? writer.OpenFolder(path, tasks, *max_file_size)
                                          : writer.OpenFile(path, tasks));
  for (const auto& [file, header] : headers) {
    for (const uint64_t offset : header.offsets) writer.places_.push_back({file, offset});
    writer.size_ = SaturatingAdd(writer.size_, header.size);
  }
  SAMESEED_RETURN_IF_ERROR(headers[0].first->CheckSpace(writer.size_));
  for (const auto& [file, header] : headers) {
    SAMESEED_RETURN_IF_ERROR(file->Reserve(header.size));
    SAMESEED_RETURN_IF_ERROR(file->WriteAt(0, header.bytes));
  }
  return writer;
}

absl::StatusOr<WeightWriter::Headers> WeightWriter::OpenFile(const std::string& path,
                                                             absl::Span<const Task> tasks) {
  if (std::error_code ignored;
      std::filesystem::is_directory(path, ignored) || absl::EndsWith(path, "/")) {
    return BadInput(Printable(path), ": is a folder; name a file, or add --max-file-size 5GB to ",
                    "write Hugging Face's layout there");
  }
  SAMESEED_ASSIGN_OR_RETURN(FileHeader header, HeaderFor(path, tasks));
  SAMESEED_ASSIGN_OR_RETURN(file_, OutputFile::Create(path));
  if (file_->sequential() && !std::is_sorted(header.offsets.begin(), header.offsets.end())) {
    return BadInput(Printable(path), ": these tensors need a file that can seek, not a pipe");
  }
  Headers headers;
  headers.emplace_back(file_.get(), std::move(header));
  return headers;
}

absl::StatusOr<WeightWriter::Headers> WeightWriter::OpenFolder(const std::string& path,
                                                               absl::Span<const Task> tasks,
                                                               uint64_t max_size) {
  const std::vector<absl::Span<const Task>> files = SplitIntoFiles(tasks, max_size);
  SAMESEED_ASSIGN_OR_RETURN(folder_, CheckpointFolder::Open(path, files.size(), BytesOf(tasks)));
  Headers headers;
  for (const absl::Span<const Task> held : files) {
    std::vector<absl::string_view> names;
    for (const Task& task : held) names.emplace_back(task.name);
    auto& [file, header] = headers.emplace_back();
    SAMESEED_ASSIGN_OR_RETURN(header, SafetensorsHeader(held));
    SAMESEED_ASSIGN_OR_RETURN(file, folder_->AddFile(names));
    contents_.push_back({folder_->names()[contents_.size()], header});
  }
  const std::string index = folder_->index();
  size_ = index.size();
  contents_.push_back({std::string(kIndexName), {index, {}, size_}});
  return headers;
}

absl::Status WeightWriter::Write(size_t task, uint64_t offset,
                                 absl::Span<const uint8_t> bytes) const {
  return places_[task].file->WriteAt(places_[task].offset + offset,
                                     {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace sameseed
