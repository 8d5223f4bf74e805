// A model, or what some files or ranks hold, reduced to what comparing needs: each stored tensor's
// type and CRC.
#ifndef SAMESEED_CORE_CHECK_INVENTORY_H_
#define SAMESEED_CORE_CHECK_INVENTORY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine/generator.h"
#include "core/engine/parallel.h"
#include "core/io/weight_reader.h"
#include "core/spec/digest.h"

namespace sameseed {

struct Inventory {
  struct Entry {
    // Whether its dtype is one that sameseed does not make. TypeName then includes its shape.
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

    std::string problem;  // Why the slices that are held do not make one tensor, if they do not.
  };

  // The selection must outlive the inventory, in which a slice is a tensor of its own.
  static Inventory Of(const Selection& selection, CrcOfTask crc64);

  // Reads and hashes the tensors of `files`, which must outlive the inventory.
  static absl::StatusOr<Inventory> Of(const WeightFiles& files, ThreadTeam& team,
                                      const Progress& progress);

  std::map<std::string, Entry> entries;
  bool is_model = false;
  std::optional<std::string> digest;  // Of a model that is not sliced.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_INVENTORY_H_
