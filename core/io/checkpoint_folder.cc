#include "core/io/checkpoint_folder.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

constexpr absl::string_view kTurnName = ".sameseed.lock";

bool IsCheckpointFile(const std::string& name) {
  return name == kLoneFileName || fnmatch(".sameseed-*.safetensors", name.c_str(), 0) == 0 ||
         fnmatch("model-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].safetensors",
                 name.c_str(), 0) == 0;
}

}  // namespace

std::string FormatIndex(const std::map<std::string, std::string>& files, uint64_t total_size) {
  std::string json = absl::StrCat("{\n  \"metadata\": {\n    \"total_size\": ", total_size,
                                  "\n  },\n  \"weight_map\": {");
  const char* separator = "\n";
  for (const auto& [tensor, file] : files)
    absl::StrAppend(&json, std::exchange(separator, ",\n"), "    ", Quote(tensor), ": ",
                    Quote(file));
  return json + "\n  }\n}\n";
}

std::vector<std::string> CheckpointFilesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (IsCheckpointFile(entry->path().filename())) names.push_back(entry->path().filename());
  }
  return names;
}

absl::StatusOr<std::unique_ptr<FolderTurn>> FolderTurn::Take(const std::string& folder) {
  const std::string path = fs::path(folder) / std::string(kTurnName);
  Descriptor file;
  do {  // The writer whose turn it was removes the file as it ends.
    file = OpenForWriting(path, O_CREAT | O_WRONLY | O_NOFOLLOW);
    if (!file.valid()) return FileError("create", path);
  } while (!Claim(file));
  return std::unique_ptr<FolderTurn>(new FolderTurn(path, std::move(file)));
}

FolderTurn::~FolderTurn() {
  unlink(path_.c_str());
  flock(file_.get(), LOCK_UN);  // Closing is not enough, since a forked child may share it.
}

absl::StatusOr<std::unique_ptr<CheckpointFolder>> CheckpointFolder::Open(const std::string& path,
                                                                         size_t files,
                                                                         uint64_t total_size) {
  std::error_code ignored;
  fs::path staging = fs::absolute(path, ignored);
  while (!fs::exists(staging, ignored) && staging.has_relative_path())
    staging = staging.parent_path();
  if (path.empty() || path == "-" || absl::EndsWithIgnoreCase(path, ".safetensors") ||
      !fs::is_directory(staging, ignored)) {
    return BadInput("--max-file-size writes a folder, and ", Excerpt(path), " is not one");
  }
  // A run that was killed may have staged its files before the folder was there.
  for (const fs::path& folder : {staging, staging / ".."}) TemporaryName::RemoveAbandoned(folder);
  return std::unique_ptr<CheckpointFolder>(new CheckpointFolder(path, staging, files, total_size));
}

CheckpointFolder::CheckpointFolder(std::string path, std::string staging, size_t files,
                                   uint64_t total_size)
    : path_(std::move(path)), staging_(std::move(staging)), total_size_(total_size) {
  for (size_t i = 1; i <= files; ++i) {
    names_.push_back(files == 1 ? std::string(kLoneFileName)
                                : absl::StrFormat("model-%05d-of-%05d.safetensors", i, files));
  }
}

std::string CheckpointFolder::PathOf(absl::string_view name) const {
  return fs::path(path_) / std::string(name);
}

absl::StatusOr<OutputFile*> CheckpointFolder::AddFile(
    const std::vector<absl::string_view>& tensors) {
  for (const absl::string_view tensor : tensors) tensors_.emplace(tensor, files_.size());
  SAMESEED_ASSIGN_OR_RETURN(auto file,
                            OutputFile::CreateStaged(PathOf(names_[files_.size()]), staging_));
  return files_.emplace_back(std::move(file)).get();
}

std::string CheckpointFolder::IndexFor(const std::vector<std::string>& file_names) const {
  std::map<std::string, std::string> files;
  for (const auto& [tensor, file] : tensors_) files.emplace(tensor, file_names[file]);
  return FormatIndex(files, total_size_);
}

absl::StatusOr<std::unique_ptr<OutputFile>> CheckpointFolder::PrepareIndex(
    const std::vector<std::string>& file_names) const {
  SAMESEED_ASSIGN_OR_RETURN(auto index, OutputFile::CreateStaged(PathOf(kIndexName), path_));
  SAMESEED_RETURN_IF_ERROR(index->WriteAt(0, IndexFor(file_names)));
  SAMESEED_RETURN_IF_ERROR(index->Prepare(replaces_));
  return index;
}

absl::Status CheckpointFolder::Prepare() {
  if (index_ != nullptr) return absl::OkStatus();
  std::error_code ignored;
  fs::create_directories(path_, ignored);  // A failure shows in what follows.
  replaces_ = !CheckpointFilesIn(path_).empty();
  for (const auto& file : files_) SAMESEED_RETURN_IF_ERROR(file->Prepare(replaces_));
  SAMESEED_ASSIGN_OR_RETURN(turn_, FolderTurn::Take(path_));
  SAMESEED_ASSIGN_OR_RETURN(index_, PrepareIndex(names_));
  return absl::OkStatus();
}

absl::Status CheckpointFolder::Remove(absl::string_view name) const {
  if (unlink(PathOf(name).c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
  return FileError("remove the outdated", PathOf(name));
}

// Afterwards nothing that a loader reads leads to the old files.
absl::Status CheckpointFolder::SwitchModels() {
  std::vector<std::string> hidden;
  const std::string prefix = UniqueHiddenName();
  for (size_t i = 0; i < files_.size(); ++i) {
    const std::string name = absl::StrCat(prefix, "-", names_[i]);
    if (files_[i]->LinkAs(PathOf(name))) hidden.push_back(name);
  }
  absl::Status status;
  const bool linked = hidden.size() == files_.size();
  // Without hard links, the best that can be done is a moment with an index of missing files.
  for (const std::string& name : linked ? std::vector<std::string>() : CheckpointFilesIn(path_)) {
    if (status.ok()) status = Remove(name);
  }
  if (status.ok()) {
    const absl::StatusOr<std::unique_ptr<OutputFile>> index =
        PrepareIndex(linked ? hidden : names_);
    status = index.ok() ? (*index)->Commit() : index.status();
  }
  if (!status.ok()) {
    for (const std::string& name : hidden) Remove(name).IgnoreError();
    return status;
  }
  // Loaders prefer the lone file to the index.
  return names_[0] == kLoneFileName ? absl::OkStatus() : Remove(kLoneFileName);
}

absl::Status CheckpointFolder::RemoveOutdated() const {
  for (const std::string& name : CheckpointFilesIn(path_)) {
    if (!std::binary_search(names_.begin(), names_.end(), name))
      SAMESEED_RETURN_IF_ERROR(Remove(name));
  }
  TemporaryName::RemoveAbandoned(path_);
  return absl::OkStatus();
}

absl::Status CheckpointFolder::Commit() {
  SAMESEED_RETURN_IF_ERROR(Prepare());
  SAMESEED_RETURN_IF_ERROR(SwitchModels());
  for (const auto& file : files_) SAMESEED_RETURN_IF_ERROR(file->Commit());
  SAMESEED_RETURN_IF_ERROR(index_->Commit());
  return RemoveOutdated();
}

}  // namespace sameseed
