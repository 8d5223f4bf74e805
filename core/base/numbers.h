// Reading numbers as people type them.
#ifndef SAMESEED_CORE_BASE_NUMBERS_H_
#define SAMESEED_CORE_BASE_NUMBERS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed {

// A parameter: an f64, and also the exact value when it was written as an integer.
struct Number {
  static Number Real(double value) { return {value, std::nullopt}; }
  static Number Integer(__int128 value) { return {static_cast<double>(value), value}; }

  // The exact integer, which a real has too if it is whole and under 2^53.
  std::optional<__int128> Whole() const;

  double real = 0;
  std::optional<__int128> integer;
};

// Reads an unsigned 42, 1_000, 0x2A, 0.5 or 1e-2. Leading zeros are refused: YAML 1.1 reads them
// as octal and YAML 1.2 as decimal.
absl::StatusOr<Number> ParseNumber(absl::string_view text);

// The same spellings, for a whole number from 0 to 2^64 - 1.
absl::StatusOr<uint64_t> ParseUint64(absl::string_view text);

// Reads 5GB (powers of 1000), 512MiB (powers of 1024) or plain bytes.
absl::StatusOr<uint64_t> ParseByteSize(absl::string_view text);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_NUMBERS_H_
