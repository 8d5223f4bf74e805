// A layout says how another framework's tensors are made from those of a manifest. This is the file
// as it was written; arranged_model.h applies one.
#ifndef SAMESEED_CORE_SPEC_LAYOUT_H_
#define SAMESEED_CORE_SPEC_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/spec/spec_builder.h"
#include "core/syntax/name_pattern.h"

namespace sameseed {

inline constexpr uint64_t kLayoutVersion = 1;
inline constexpr size_t kMaxLayoutBytes = 64 << 20;

struct Layout {
  struct Entry {
    std::string key;  // The name as written, ranges and all.
    NamePattern names;
    std::string expression;
    std::optional<Shape> shape;  // What that must give.
    std::string amax_of;         // An expression too, or empty.
    Settings encoding;           // In place of its operands'.
    int line = 0;
  };

  // `source` names the text in errors. Expressions are not looked at until they meet a model.
  static absl::StatusOr<Layout> Parse(absl::string_view bytes, absl::string_view source);
  static absl::StatusOr<Layout> Load(const std::string& path);

  // Says where an error about one of an entry's tensors belongs.
  absl::Status Locate(const Entry& entry, absl::string_view name, const absl::Status& error) const;

  std::string source;
  std::string path;  // Of the file that it was loaded from, if any.
  std::vector<Entry> entries;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_LAYOUT_H_
