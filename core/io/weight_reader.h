// Reading weight files, whoever wrote them: safetensors, npy, and folders of them.
#ifndef SAMESEED_CORE_IO_WEIGHT_READER_H_
#define SAMESEED_CORE_IO_WEIGHT_READER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/file.h"
#include "core/io/header.h"

namespace sameseed {

struct WeightFile {
  std::string path;
  Descriptor descriptor;
};

// Everything that a set of files holds under one name: usually one slice, or one for each rank.
struct StoredTensor {
  struct FileSlice : StoredSlice {
    // Reads elements of this slice, by their indices within it. Thread-safe.
    absl::Status Read(Range local, uint8_t* out) const;

    // Copies those of the whole tensor's elements that this slice holds to their places in `out`.
    absl::Status Overlay(Range global, uint8_t* out) const;

    std::shared_ptr<const WeightFile> file;
  };

  // Reads elements of the whole tensor, whose slices must agree on its dtype and shape.
  absl::Status Read(Range global, uint8_t* out) const;

  std::vector<FileSlice> slices;
};

struct WeightFiles {
  // Each path is a file, a Hugging Face index, or a folder. An npy file's tensor is named after it.
  static absl::StatusOr<WeightFiles> Open(const std::vector<std::string>& paths);

  // Whether a path holds weights, rather than a manifest or a lock.
  static bool Recognizes(const std::string& path);

  std::map<std::string, StoredTensor> tensors;
  bool named = false;  // False if all are npy files, which store no names.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_IO_WEIGHT_READER_H_
