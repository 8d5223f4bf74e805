// Laying out what commands print: JSON, tables, checksums and differences.
#ifndef SAMESEED_CLIENT_CLI_REPORT_H_
#define SAMESEED_CLIENT_CLI_REPORT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/check/verdict.h"
#include "core/library/generate.h"

namespace sameseed::cli {

// Writes to standard output, and reports a closed pipe or a full disk.
absl::Status Print(absl::string_view text);

// Prints a summary of work that is done, and so is no worse for a stdout that is closed.
void Announce(absl::string_view text);

// A JSON object, built field by field.
class Json {
 public:
  Json& Raw(absl::string_view key, absl::string_view json);
  Json& Text(absl::string_view key, absl::string_view text);
  Json& TextOrNull(absl::string_view key, const std::optional<std::string>& text);
  Json& Integer(absl::string_view key, uint64_t number);
  Json& Real(absl::string_view key, std::optional<double> number);
  Json& Boolean(absl::string_view key, bool value) { return Raw(key, value ? "true" : "false"); }
  // One item a line.
  Json& List(absl::string_view key, const std::vector<std::string>& items);

  // A stored tensor's name, dtype and shape, and its slice if `sliced`.
  Json& Tensor(const Task& task, bool sliced);

  std::string Close() const { return text_ + "}"; }

 private:
  std::string text_ = "{";
};

// Aligns columns. The last is not padded.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

// A stored tensor's shape, and its slice if that is not all of it.
std::string FormatExtent(const Region& region);

// What gen and hash print, as JSON or as a table.
std::string FormatChecksums(const Selection& selection, const Checksums& made, bool json);

// Prints the outcome of verify, diff or lock --check, and returns a Mismatch unless it is ok. `fix`
// is the command that would put it right, if there is one.
absl::Status Report(const Verdict& verdict, bool json, const std::string& fix = "");

}  // namespace sameseed::cli

#endif  // SAMESEED_CLIENT_CLI_REPORT_H_
