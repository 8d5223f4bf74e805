#include "core/check/folders_model.h"

#include <filesystem>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/checkpoint_folder.h"

namespace sameseed {
namespace {

std::optional<std::string> FileIn(const std::filesystem::path& folder, const char* name) {
  if (std::error_code ignored; !std::filesystem::exists(folder / name, ignored)) return {};
  return (folder / name).string();
}

}  // namespace

std::optional<std::string> LockIn(const std::string& folder) { return FileIn(folder, kLockName); }

std::optional<std::string> LayoutIn(const std::string& folder) {
  return FileIn(folder, kLayoutName);
}

absl::StatusOr<std::shared_ptr<const Weights>> OpenFolder(const std::string& folder,
                                                          OpenOptions options) {
  const std::optional<std::string> path = LockIn(folder);
  if (!path) return BadInput(Printable(folder), ": is a folder that has no ", kLockName);
  SAMESEED_ASSIGN_OR_RETURN(const Manifest lock, Manifest::Load(*path));
  if (const auto layout = LayoutIn(folder); layout && options.layout == nullptr) {
    SAMESEED_RETURN_IF_ERROR(options.Set("layout", *layout));
  }
  return Weights::Open(lock, options);
}

}  // namespace sameseed
