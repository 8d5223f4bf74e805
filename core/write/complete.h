// Writing the weight files of a checkpoint folder that has only its lock and its layout.
#ifndef SAMESEED_CORE_WRITE_COMPLETE_H_
#define SAMESEED_CORE_WRITE_COMPLETE_H_

#include <memory>
#include <string>

#include "core/check/folders_model.h"
#include "core/write/write.h"

namespace sameseed {

inline constexpr uint64_t kUsualFileSize = 5'000'000'000;

// Writes the weights that OpenFolder gave into the folder itself, beside any computed buffers.
absl::StatusOr<Written> CompleteFolder(std::shared_ptr<const Weights> weights,
                                       const std::string& folder, uint64_t max_file_size,
                                       bool force, const Context& context);

}  // namespace sameseed

#endif  // SAMESEED_CORE_WRITE_COMPLETE_H_
