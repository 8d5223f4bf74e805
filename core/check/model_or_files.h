// One side of a comparison: a model, or else weight files.
#ifndef SAMESEED_CORE_CHECK_MODEL_OR_FILES_H_
#define SAMESEED_CORE_CHECK_MODEL_OR_FILES_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/io/weight_reader.h"
#include "core/library/weights.h"

namespace sameseed {

// Whether a lock has the checksums of just these tensors, so that they need not be made again.
bool IsTakenOnTrust(const Weights& weights);

struct ModelOrFiles {
  static ModelOrFiles Of(std::shared_ptr<const Weights> weights);

  // Each path is a weight file, a Hugging Face index, or a folder.
  static absl::StatusOr<ModelOrFiles> OfFiles(const std::vector<std::string>& paths);

  // Weight files, or else a manifest or a lock, as Weights::OpenToCompare opens it.
  static absl::StatusOr<ModelOrFiles> OfPath(const std::string& path, const OpenOptions& options);

  // The name of its only tensor, if it has just one.
  std::optional<std::string> OnlyName() const;

  // The work of generating what a comparison needs of it.
  uint64_t Work() const;

  std::string label;
  std::shared_ptr<const Weights> weights;  // Null for files.
  WeightFiles files;
};

// Leaves in each side's files the tensors that the globs choose, under the names and in the shapes
// that the other side has for them. A glob that matches neither side is refused.
absl::Status PairUp(ModelOrFiles& expected, ModelOrFiles& actual,
                    const std::vector<std::string>& globs);

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_MODEL_OR_FILES_H_
