// Tensor names that stand for many: "layers.{0..11}.weight".
#ifndef SAMESEED_CORE_SYNTAX_NAME_PATTERN_H_
#define SAMESEED_CORE_SYNTAX_NAME_PATTERN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/index/shape.h"

namespace sameseed {

inline constexpr uint64_t kMaxTensors = 1000000;
inline constexpr size_t kMaxNameBytes = 4096;

// Refuses a name that is too long or is not UTF-8.
absl::Status CheckName(absl::string_view name);

class NamePattern {
 public:
  // Ranges are inclusive. Braces that hold anything but a range are ordinary text.
  static absl::StatusOr<NamePattern> Parse(absl::string_view text);

  // A name in which braces mean nothing.
  static NamePattern Exactly(absl::string_view name);

  // How many names there are. Saturates.
  uint64_t size() const;

  // The last range counts fastest.
  std::string operator[](uint64_t index) const;

  // The number that each range gives that name.
  Shape NumbersOf(uint64_t index) const;

  // What stands before, between and after the ranges, and the ranges themselves.
  const std::vector<std::string>& texts() const { return texts_; }
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<std::string> texts_ = {""};
  std::vector<Range> ranges_;
};

// Holds the names of a model, or of a layout, to their limits before any is spelled out.
class NameCounter {
 public:
  absl::Status Add(const NamePattern& names, absl::string_view as_written);
  uint64_t count() const { return count_; }

 private:
  uint64_t count_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_SYNTAX_NAME_PATTERN_H_
