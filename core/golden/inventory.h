// A model or a set of weight files, reduced to what comparing needs: each tensor's type and CRC.
#ifndef SAMESEED_CORE_GOLDEN_INVENTORY_H_
#define SAMESEED_CORE_GOLDEN_INVENTORY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine/generator.h"
#include "core/engine/parallel.h"
#include "core/io/weight_reader.h"
#include "core/spec/selection.h"

namespace sameseed {

struct Inventory {
  struct Entry {
    // Whether its dtype is one that sameseed does not make. Its shape is then slice of TypeName.
    bool foreign() const { return stored != nullptr && !stored->slices[0].foreign_type.empty(); }
    std::string TypeName() const;

    Dtype dtype = Dtype::kF32;
    Shape shape;
    uint64_t crc64 = 0;

    // From a model. A tie has the task of the tensor that it is stored as.
    const Task* task = nullptr;
    bool tie = false;

    // From files.
    const StoredTensor* stored = nullptr;
    std::string problem;  // Why its slices do not make one tensor, if they do not.
  };

  // The selection must outlive the inventory, in which a slice is a tensor of its own. Checksums
  // that a lock recorded are taken on trust, unless `regenerate`.
  static absl::StatusOr<Inventory> Of(const Selection& selection, Generator& generator,
                                      bool regenerate, const Progress& progress);

  // Reads and hashes the tensors of `files`, which must outlive the inventory.
  static absl::StatusOr<Inventory> Of(const WeightFiles& files, ThreadTeam& team,
                                      const Progress& progress);

  // Of the entries that are not ties.
  std::string Digest() const;

  std::map<std::string, Entry> entries;
  bool from_files = false;
  bool on_trust = false;  // Whether the checksums are those that a lock recorded.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_GOLDEN_INVENTORY_H_
