#include "core/write/complete.h"

#include <cerrno>
#include <filesystem>
#include <map>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/checkpoint_folder.h"
#include "core/io/weight_reader.h"
#include "core/write/staged_folder.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

// Loaders read a lone model.safetensors in place of any index, so that file gets a shard's name.
absl::Status AddBuffers(const fs::path& buffers, const fs::path& folder) {
  std::error_code error;
  if (const fs::path lone = folder / std::string(kLoneFileName); fs::exists(lone, error))
    fs::rename(lone, folder / "model-00001-of-00001.safetensors", error);
  if (!error) fs::copy_file(buffers, folder / kBuffersName, error);
  errno = error.value();
  if (error) return FileError("copy", buffers.string());
  std::vector<std::string> names = CheckpointFilesIn(folder);
  names.emplace_back(kBuffersName);
  std::map<std::string, std::string> files;
  uint64_t size = 0;
  for (const std::string& name : names) {
    SAMESEED_ASSIGN_OR_RETURN(const WeightFiles stored, WeightFiles::Open({folder / name}));
    for (const auto& entry : stored.tensors) files.emplace(entry.first, name);
    size += fs::file_size(folder / name, error);
  }
  return WriteFile(folder / std::string(kIndexName), FormatIndex(files, size));
}

}  // namespace

absl::StatusOr<Written> CompleteFolder(std::shared_ptr<const Weights> weights,
                                       const std::string& folder, uint64_t max_file_size,
                                       bool force, const Context& context) {
  std::error_code ignored;
  fs::path buffers = fs::path(folder) / kHeldBuffersName;
  if (!fs::exists(buffers, ignored)) buffers.replace_filename(kBuffersName);
  const bool has_buffers = !weights->selection().computed.empty();
  if (has_buffers && !fs::exists(buffers, ignored)) {
    return BadInput(Printable(folder), ": has no ", kHeldBuffersName, ", which holds the buffers ",
                    "that the model computes; make the folder again from its config");
  }
  SAMESEED_ASSIGN_OR_RETURN(const auto staged, StagedFolder::Open(folder, force, context));
  Context quiet = context;
  quiet.note = [](absl::string_view /*that the buffers were left out*/) {};
  SAMESEED_ASSIGN_OR_RETURN(Written written, WriteWeights(std::move(weights), staged->path(),
                                                          max_file_size, false, quiet));
  if (has_buffers) SAMESEED_RETURN_IF_ERROR(AddBuffers(buffers, staged->path()));
  SAMESEED_RETURN_IF_ERROR(staged->Commit(context));
  written.left_out.clear();
  return written;
}

}  // namespace sameseed
