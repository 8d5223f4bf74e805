// What differs between two inventories, and why.
#ifndef SAMESEED_CORE_CHECK_COMPARE_H_
#define SAMESEED_CORE_CHECK_COMPARE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/check/inventory.h"

namespace sameseed {

struct FieldChange {
  std::string field;
  std::string expected;
  std::string actual;
};

struct ElementChanges {
  uint64_t count = 0;
  uint64_t total = 0;
  uint64_t first = 0;  // In row-major order.
  Shape coordinates;
  std::string expected;
  std::string actual;
};

struct Difference {
  enum Kind : uint8_t { kChanged, kMissing, kExtra };

  std::string name;
  Kind kind = kChanged;
  std::vector<FieldChange> fields;
  std::optional<ElementChanges> elements;  // Where a file is involved and the sizes agree.
  std::string cause;                       // Such as a cast, a transpose or a renaming.
};

struct Comparison {
  std::vector<Difference> differences;  // By name.
  uint64_t matching = 0;
};

enum class Equality : uint8_t {
  kBytes,  // Tensors are equal if their dtypes, shapes and bytes are.
  kSpecs,  // Two models must also describe them alike, as their locks would.
};

// The one check of files, of a client's reports and of a framework's memory. Whoever holds a tied
// tensor may have it under any of its names, or under all of them. It reads and makes no values.
Comparison Compare(const Inventory& expected, const Inventory& actual, Equality equality);

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_COMPARE_H_
