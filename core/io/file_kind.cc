#include "core/io/file_kind.h"

#include <array>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/document_text.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/document/document.h"
#include "core/io/output_file.h"
#include "core/io/weight_reader.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostBeforeFirstKey = 1 << 20;
constexpr std::array<absl::string_view, 4> kNames = {"weights", "a manifest", "a lock", "a layout"};

absl::string_view Name(FileKind kind) { return kNames[static_cast<size_t>(kind)]; }

// What a file is, by its start or else by its ending. Empty if it may as well be of this kind.
std::string Describe(const std::string& path, const std::string& start, FileKind kind) {
  const std::string text = DecodeText(start).value_or("");
  const std::string key = document::FirstKey(text);
  const auto has_key = [&](absl::string_view name) {
    return key == name || absl::StrContains(text, absl::StrCat("\n", name, ":")) ||
           (!key.empty() && absl::StrContains(text, absl::StrCat("\"", name, "\":")));
  };
  const std::string ending = absl::AsciiStrToLower(fs::path(path).extension().string());
  if (key == "lock") return std::string(Name(FileKind::kLock));
  if (WeightFiles::Recognizes(path)) return std::string(Name(FileKind::kWeights));
  if (has_key("tensors"))
    return std::string(Name(has_key("layout") ? FileKind::kLayout : FileKind::kManifest));
  const bool is_description = ending == ".yaml" || ending == ".yml" || ending == ".layout";
  if (ending == ".json" || ending == ".lock" || (is_description && kind == FileKind::kWeights))
    return absl::StrCat("a ", ending, " file");
  // As in a trained pytorch_model.bin.
  const bool is_binary = key.empty() && absl::StrContains(start, '\0');
  return kind != FileKind::kWeights && is_binary ? "a file that is not text" : "";
}

}  // namespace

absl::Status CheckMayReplace(const std::string& path, FileKind kind, const Inputs& inputs) {
  std::error_code ignored;
  if (IsStandardOutput(path) || !fs::is_regular_file(path, ignored)) return absl::OkStatus();
  for (const auto& [what, input] : inputs) {
    if (fs::equivalent(input, path, ignored))
      return BadInput(Printable(path), ": would overwrite the ", what);
  }
  SAMESEED_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  std::string start;
  SAMESEED_RETURN_IF_ERROR(ReadMore(file, path, kMostBeforeFirstKey, start));
  // The limit may have cut a character in two, but never a line.
  if (start.size() == kMostBeforeFirstKey && start[0] != '\xff' && start[0] != '\xfe')
    start.resize(std::min(start.rfind('\n'), start.size()));
  const std::string found = Describe(path, start, kind);
  if (start.empty() || found == Name(kind)) return absl::OkStatus();
  if (kind == FileKind::kLock)
    return BadInput(Printable(path), ": would overwrite a file that is not a lock");
  if (found.empty()) return absl::OkStatus();
  return BadInput(Printable(path), ": would overwrite ", found, " with ", Name(kind));
}

}  // namespace sameseed
