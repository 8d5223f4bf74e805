#include "core/write/staged_folder.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/checkpoint_folder.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

// The files that from_pretrained may take a model's weights from, in the order that it looks.
std::vector<std::string> WeightsIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const char* pattern :
       {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
        "pytorch_model.bin.index.json", "model-[0-9]*-of-[0-9]*[0-9].safetensors",
        "pytorch_model-[0-9]*-of-[0-9]*[0-9].bin", kBuffersName, ".sameseed-*.safetensors"}) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (fnmatch(pattern, name.c_str(), 0) == 0) names.push_back(name);
    }
  }
  return names;
}

// WriteWeights has already recorded the large ones.
absl::StatusOr<std::vector<FileRecord>> FilesIn(const fs::path& folder, const Context& context) {
  const std::set<FileRecord> recorded = RecordsIn(folder);
  std::vector<FileRecord> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().lexically_relative(folder);
    if (entry->is_directory(error) || name == kRecordName) continue;
    const auto known = std::ranges::find(recorded, name, &FileRecord::name);
    if (known != recorded.end() && absl::EndsWith(name, ".safetensors")) {
      files.push_back(*known);
    } else {
      SAMESEED_ASSIGN_OR_RETURN(files.emplace_back(), HashFile(folder, name, context));
    }
  }
  errno = error.value();
  if (error) return FileError("read", folder.string());
  return files;
}

}  // namespace

StagedFolder::StagedFolder(const fs::path& folder, const fs::path& parent, bool force)
    : folder_(folder), name_(parent), own_(folder, nullptr, force) {}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(name_.path(), ignored);
}

absl::StatusOr<std::unique_ptr<StagedFolder>> StagedFolder::Open(const std::string& folder,
                                                                 bool force,
                                                                 const Context& context) {
  std::error_code ignored;
  const bool exists = fs::exists(folder, ignored);
  if (exists && !fs::is_directory(folder, ignored))
    return BadInput(Printable(folder), ": is a file, not a folder");
  const fs::path parent = (fs::absolute(folder, ignored) / "..").lexically_normal();
  fs::create_directories(parent, ignored);  // A failure shows in what follows.
  for (const fs::path& each : {parent, fs::path(folder)}) TemporaryName::RemoveAbandoned(each);
  std::unique_ptr<StagedFolder> staged(
      new StagedFolder(folder, exists ? fs::path(folder) : parent, force));
  if (exists) {
    SAMESEED_ASSIGN_OR_RETURN(const auto turn, FolderTurn::Take(folder));
    SAMESEED_RETURN_IF_ERROR(staged->own_.Claim(WeightsIn(folder), {}, context));
  }
  const std::string& outer = staged->name_.path();
  do {  // Another writer may take it for abandoned, until it is claimed.
    if (mkdir(outer.c_str(), 0777) != 0) return FileError("create", outer);
    staged->claim_ = OpenForWriting(outer, O_RDONLY | O_DIRECTORY);
  } while (!staged->claim_.valid() || !Claim(staged->claim_));
  if (mkdir(staged->path().c_str(), 0777) != 0) return FileError("create", staged->path().string());
  return staged;
}

absl::Status StagedFolder::Commit(const Context& context) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<FileRecord> files, FilesIn(path(), context));
  SAMESEED_RETURN_IF_ERROR(OwnFiles(path(), nullptr, false).Conclude(files));
  SAMESEED_RETURN_IF_ERROR(context.before_commit());
  std::error_code ignored;
  if (!fs::exists(folder_, ignored) && rename(path().c_str(), folder_.c_str()) == 0)
    return absl::OkStatus();

  SAMESEED_ASSIGN_OR_RETURN(const auto turn, FolderTurn::Take(folder_));
  std::vector<std::string> outdated = WeightsIn(folder_);
  const bool was_checkpoint = !outdated.empty() || fs::exists(folder_ / kLockName, ignored);
  if (was_checkpoint && fs::exists(path() / kLockName, ignored))
    outdated.insert(outdated.end(), {"generation_config.json", kHeldBuffersName});
  if (was_checkpoint && fs::exists(path() / "tokenizer_config.json", ignored))
    outdated.insert(outdated.end(), {"tokenizer.model", "chat_template.jinja"});
  // The files that a loader looks for first go in last.
  std::vector<std::string> names = WeightsIn(path());
  for (const FileRecord& file : files) {
    if (std::ranges::find(names, file.name) == names.end()) names.push_back(file.name);
  }
  std::ranges::reverse(names);
  std::vector<std::string> threatened = outdated;
  threatened.insert(threatened.end(), names.begin(), names.end());
  SAMESEED_RETURN_IF_ERROR(own_.Claim(threatened, files, context));
  SAMESEED_RETURN_IF_ERROR(own_.Announce(files));
  for (const std::string& name : outdated) {
    if (unlink((folder_ / name).c_str()) != 0 && errno != ENOENT)
      return FileError("remove the outdated", (folder_ / name).string());
  }
  for (const std::string& name : names) {
    fs::create_directories((folder_ / name).parent_path(), ignored);
    if (rename((path() / name).c_str(), (folder_ / name).c_str()) != 0)
      return FileError("write", (folder_ / name).string());
  }
  return own_.Conclude(files);
}

}  // namespace sameseed
