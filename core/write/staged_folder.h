// A checkpoint that a caller writes file by file, with its config and tokenizer, and that then
// takes the place of any earlier one.
#ifndef SAMESEED_CORE_WRITE_STAGED_FOLDER_H_
#define SAMESEED_CORE_WRITE_STAGED_FOLDER_H_

#include <filesystem>
#include <memory>
#include <string>

#include "core/io/temporary_name.h"
#include "core/write/own_files.h"

namespace sameseed {

// For one thread at a time. What is staged is removed when this is destroyed, or by the next writer
// if the process is killed.
class StagedFolder {
 public:
  // Refuses at once if the folder has weights that may not be replaced.
  static absl::StatusOr<std::unique_ptr<StagedFolder>> Open(const std::string& folder, bool force,
                                                            const Context& context);
  ~StagedFolder();

  // An empty folder to write in.
  std::filesystem::path path() const { return std::filesystem::path(name_.path()) / "new"; }

  // A new folder appears whole. An earlier checkpoint stops loading before any of its files is
  // replaced, so that the two are never mixed.
  absl::Status Commit(const Context& context);

 private:
  StagedFolder(const std::filesystem::path& folder, const std::filesystem::path& parent,
               bool force);

  const std::filesystem::path folder_;
  const TemporaryName name_;
  Descriptor claim_;
  OwnFiles own_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_WRITE_STAGED_FOLDER_H_
