// The model that a checkpoint folder describes: its own lock, in its own layout.
#ifndef SAMESEED_CORE_CHECK_FOLDERS_MODEL_H_
#define SAMESEED_CORE_CHECK_FOLDERS_MODEL_H_

#include <memory>
#include <optional>
#include <string>

#include "core/library/weights.h"

namespace sameseed {

// The path of the folder's lock or layout, if it has one.
std::optional<std::string> LockIn(const std::string& folder);
std::optional<std::string> LayoutIn(const std::string& folder);

// The folder's layout applies unless the options have another.
absl::StatusOr<std::shared_ptr<const Weights>> OpenFolder(const std::string& folder,
                                                          OpenOptions options = {});

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_FOLDERS_MODEL_H_
