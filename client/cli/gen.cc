// gen and hash.
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "absl/strings/str_format.h"
#include "client/cli/progress_bar.h"
#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/check/explain.h"
#include "core/engine/memory_sink.h"
#include "core/io/output_file.h"
#include "core/plan/work.h"
#include "core/write/complete.h"

namespace sameseed::cli {
namespace {

// The first few values of the first few tensors, which takes no longer for a huge model.
absl::Status Preview(const Weights& weights, const Flags& flags) {
  const Selection& selection = weights.selection();
  constexpr size_t kMostTensors = 12;
  const uint64_t most_values = selection.tasks.size() <= 2 ? 64 : 6;
  std::vector<Task> tasks(
      selection.tasks.begin(),
      selection.tasks.begin() + std::min<ptrdiff_t>(std::ssize(selection.tasks), kMostTensors));
  std::vector<std::vector<uint8_t>> bytes(tasks.size());
  std::vector<uint8_t*> addresses;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].range.end > most_values) tasks[i].range.end = std::min<uint64_t>(most_values, 8);
    bytes[i].resize(tasks[i].bytes());
    addresses.push_back(bytes[i].data());
  }
  SAMESEED_ASSIGN_OR_RETURN(const Session session, Session::Open(flags, WorkOf(tasks)));
  MemorySink sink(addresses);
  SAMESEED_RETURN_IF_ERROR(Fill(weights, tasks, sink, session.context()));
  std::string text;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Region& region = tasks[i].region;
    const DtypeInfo& info = sameseed::Info(region.dtype);
    absl::StrAppend(&text, Label(tasks[i].name), tasks[i].name.empty() ? "" : "  ", info.name, " ",
                    FormatExtent(region), "\n");
    const uint64_t width = region.slice.size() < 2 ? 8 : region.slice.back().size();
    std::vector<std::vector<std::string>> rows;
    for (uint64_t k = 0; k < tasks[i].range.end; ++k) {
      if (k == 0 || (!tasks[i].partial() && k % width == 0)) rows.push_back({""});
      rows.back().push_back(FormatElement(region.dtype, &bytes[i][tasks[i].BytesOf(k)]));
    }
    if (tasks[i].partial()) rows.back().emplace_back("...");
    text += FormatTable(rows);
  }
  if (selection.tasks.size() > tasks.size()) {
    absl::StrAppend(&text, "... and ", selection.tasks.size() - tasks.size(), " more\n");
  }
  SAMESEED_RETURN_IF_ERROR(Print(text));
  std::fprintf(stderr, "A preview of %s, %s. Add -o FILE to write it.\n",
               Count(selection.tasks.size(), "tensor").c_str(),
               FormatBytes(static_cast<double>(BytesOf(selection.tasks))).c_str());
  return absl::OkStatus();
}

absl::Status CheckOutput(const Flags& flags, const std::string& output) {
  const bool to_stdout = IsStandardOutput(output);
  if (to_stdout && flags.json) {
    return BadInput(
        "--json and -o - would both go to stdout; use sameseed hash --json for the checksums");
  }
  if (to_stdout && isatty(STDOUT_FILENO) == 1) {
    return BadInput("-o - writes raw bytes, and stdout is a terminal; leave -o out for a preview");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Gen(const Flags& flags) {
  std::error_code ignored;
  const bool completes =
      NamesAFolder(flags) &&
      (!flags.output || std::filesystem::equivalent(*flags.manifest, *flags.output, ignored));
  const bool writes = flags.output || completes;
  if (flags.max_file_size && !writes) return BadInput("--max-file-size needs -o FOLDER");
  if (!writes && flags.json) return Hash(flags);
  SAMESEED_ASSIGN_OR_RETURN(const auto weights, WeightsOf(flags));
  if (!writes) return Preview(*weights, flags);
  if (completes && (weights->is_reseeded() || weights->selection().sliced || flags.layout ||
                    flags.write_ties || !flags.only.empty())) {
    return BadInput("a folder's own weights are those of its lock and layout, whole; to write ",
                    "others, add -o with another place");
  }

  const std::string& output = completes ? *flags.manifest : *flags.output;
  std::optional<uint64_t> max_file_size = completes ? std::optional(kUsualFileSize) : std::nullopt;
  SAMESEED_RETURN_IF_ERROR(
      ReadFlag("--max-file-size", flags.max_file_size, ParseByteSize, max_file_size));
  SAMESEED_RETURN_IF_ERROR(CheckOutput(flags, output));
  SAMESEED_ASSIGN_OR_RETURN(const Session session, Session::Open(flags, WorkOf(weights->tasks())));
  const Stopwatch clock;
  SAMESEED_ASSIGN_OR_RETURN(
      const Written written,
      completes ? CompleteFolder(weights, output, *max_file_size, flags.force, session.context())
                : WriteWeights(weights, output, max_file_size, flags.force, session.context()));

  if (flags.json) return Print(FormatChecksums(weights->selection(), written.checksums, true));
  if (IsStandardOutput(output)) return absl::OkStatus();
  const auto& [checksums, digest] = written.checksums;
  const bool raw = !max_file_size && written.bytes == BytesOf(weights->tasks());
  Announce(absl::StrFormat(
      "wrote %s: %s, %s%s in %.2f s\n%s%s", Printable(output), Count(checksums.size(), "tensor"),
      FormatBytes(static_cast<double>(written.bytes)), raw ? " of raw bytes" : "", clock.seconds(),
      checksums.size() == 1 ? "crc64 " + FormatCrc(checksums[0].crc64) + "\n" : "",
      digest ? "digest " + *digest + "\n" : ""));
  return absl::OkStatus();
}

absl::Status Hash(const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(const auto weights, WeightsOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(const Session session, Session::Open(flags, WorkOf(weights->tasks())));
  Checksums checksums;
  absl::Status status = Generate(*weights, nullptr, session.context(), checksums);
  if (status.ok() || absl::IsFailedPrecondition(status)) {
    SAMESEED_RETURN_IF_ERROR(Print(FormatChecksums(weights->selection(), checksums, flags.json)));
  }
  return status;
}

}  // namespace sameseed::cli
