#include "core/io/weight_writer.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/npy.h"
#include "core/io/safetensors.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<FileHeader> HeaderFor(const std::string& path, absl::Span<const Task> tasks) {
  if (absl::EndsWithIgnoreCase(path, ".safetensors")) return SafetensorsHeader(tasks);
  const bool npy = absl::EndsWithIgnoreCase(path, ".npy");
  if (tasks.size() != 1) {
    const bool scaled = tasks.size() == 2 && tasks[1].part == Part::kScales;
    return BadInput(npy ? "npy" : "raw", " output holds one tensor, but ",
                    scaled ? "scaled fp8 comes with a tensor of scales"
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
    const size_t count = i + 1 < tasks.size() && tasks[i + 1].part == Part::kScales ? 2 : 1;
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

std::string FormatIndex(const std::map<std::string, std::string>& files, uint64_t total_size) {
  std::string json = absl::StrCat("{\n  \"metadata\": {\n    \"total_size\": ", total_size,
                                  "\n  },\n  \"weight_map\": {");
  const char* separator = "\n";
  for (const auto& [name, file] : files) {
    absl::StrAppend(&json, std::exchange(separator, ",\n"), "    ", Quote(name), ": ", Quote(file));
  }
  return json + "\n  }\n}\n";
}

}  // namespace

absl::StatusOr<WeightWriter> WeightWriter::Open(const std::string& path,
                                                absl::Span<const Task> tasks,
                                                std::optional<uint64_t> max_file_size) {
  WeightWriter writer;
  std::error_code ignored;
  if (max_file_size) {
    SAMESEED_RETURN_IF_ERROR(writer.OpenFolder(path, tasks, *max_file_size));
  } else if (fs::is_directory(path, ignored) || absl::EndsWith(path, "/")) {
    return BadInput(Printable(path), ": is a folder; name a file, or add --max-file-size 5GB to ",
                    "write Hugging Face's layout there");
  } else {
    SAMESEED_ASSIGN_OR_RETURN(FileHeader header, HeaderFor(path, tasks));
    SAMESEED_RETURN_IF_ERROR(writer.Add(path, "", std::move(header)));
  }
  SAMESEED_RETURN_IF_ERROR(writer.Start());
  return writer;
}

absl::Status WeightWriter::OpenFolder(const std::string& path, absl::Span<const Task> tasks,
                                      uint64_t max_size) {
  std::error_code ignored;
  fs::path staging = fs::absolute(path, ignored);
  while (!fs::exists(staging, ignored) && staging.has_relative_path())
    staging = staging.parent_path();
  if (path.empty() || path == "-" || absl::EndsWithIgnoreCase(path, ".safetensors") ||
      !fs::is_directory(staging, ignored)) {
    return BadInput("--max-file-size writes a folder, and ", Excerpt(path), " is not one");
  }
  folder_ = path;
  const std::vector<absl::Span<const Task>> groups = SplitIntoFiles(tasks, max_size);
  std::map<std::string, std::string> files;
  for (size_t i = 0; i < groups.size(); ++i) {
    names_.push_back(groups.size() == 1
                         ? "model.safetensors"
                         : absl::StrFormat("model-%05d-of-%05d.safetensors", i + 1, groups.size()));
    SAMESEED_ASSIGN_OR_RETURN(FileHeader header, SafetensorsHeader(groups[i]));
    SAMESEED_RETURN_IF_ERROR(Add(fs::path(path) / names_.back(), staging, std::move(header)));
    for (const Task& task : groups[i]) files[task.name] = names_.back();
  }
  std::string index = FormatIndex(files, BytesOf(tasks));
  const uint64_t size = index.size();
  return Add(fs::path(path) / std::string(kIndexName), staging, {std::move(index), {}, size});
}

absl::Status WeightWriter::Add(const std::string& path, const std::string& staging,
                               FileHeader header) {
  SAMESEED_ASSIGN_OR_RETURN(files_.emplace_back(), OutputFile::Create(path, staging));
  if (files_.back()->sequential() &&
      (!folder_.empty() || !std::is_sorted(header.offsets.begin(), header.offsets.end()))) {
    return BadInput(Printable(path), ": these tensors need a file that can seek, not a pipe");
  }
  for (const uint64_t offset : header.offsets) places_.push_back({files_.back().get(), offset});
  size_ = SaturatingAdd(size_, header.size);
  headers_.push_back(std::move(header));
  return absl::OkStatus();
}

absl::Status WeightWriter::Start() {
  SAMESEED_RETURN_IF_ERROR(files_[0]->CheckSpace(size_));
  for (size_t i = 0; i < files_.size(); ++i) {
    SAMESEED_RETURN_IF_ERROR(files_[i]->Reserve(headers_[i].size));
    SAMESEED_RETURN_IF_ERROR(files_[i]->WriteAt(0, headers_[i].bytes));
  }
  headers_.clear();
  return absl::OkStatus();
}

absl::Status WeightWriter::Write(size_t task, uint64_t offset,
                                 absl::Span<const uint8_t> bytes) const {
  return places_[task].file->WriteAt(places_[task].offset + offset,
                                     {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

absl::Status WeightWriter::Prepare() {
  for (const std::unique_ptr<OutputFile>& file : files_) SAMESEED_RETURN_IF_ERROR(file->Prepare());
  return absl::OkStatus();
}

absl::Status WeightWriter::Commit() {
  SAMESEED_RETURN_IF_ERROR(Prepare());
  std::error_code error;
  if (!folder_.empty()) fs::create_directories(folder_, error);  // A failure shows in the renames.
  for (const std::unique_ptr<OutputFile>& file : files_) SAMESEED_RETURN_IF_ERROR(file->Commit());
  if (folder_.empty()) return absl::OkStatus();
  constexpr const char* kNumbered =
      "model-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].safetensors";
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    const std::string name = entry.path().filename();
    const bool checkpoint = name == "model.safetensors" || fnmatch(kNumbered, name.c_str(), 0) == 0;
    if (checkpoint && !std::binary_search(names_.begin(), names_.end(), name) &&
        std::remove(entry.path().c_str()) != 0) {
      return FileError("remove the outdated", entry.path().string());
    }
  }
  return absl::OkStatus();
}

}  // namespace sameseed
