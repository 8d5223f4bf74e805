// gen and hash.
#include <unistd.h>

#include <cstdio>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/progress_bar.h"
#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/numbers.h"
#include "core/base/process.h"
#include "core/base/text.h"
#include "core/engine/digest.h"
#include "core/engine/memory_sink.h"
#include "core/golden/explain.h"
#include "core/io/weight_writer.h"

namespace sameseed::cli {
namespace {

class FileSink final : public Sink {
 public:
  explicit FileSink(const WeightWriter& writer) : writer_(writer) {}

  bool ordered() const override { return writer_.sequential(); }
  absl::Status Write(size_t task, uint64_t offset, absl::Span<const uint8_t> bytes) override {
    return writer_.Write(task, offset, bytes);
  }

 private:
  const WeightWriter& writer_;
};

// The checksums of the whole tensors that a selection holds parts of.
absl::StatusOr<std::vector<Checksum>> WholeChecksums(const Selection& selection,
                                                     Generator& generator) {
  std::vector<Task> whole;
  for (const Task& task : selection.tasks) {
    if (task.part == Part::kValues) AppendTasks(task.plan, Whole(task.plan->shape()), true, whole);
  }
  return generator.Generate(whole, nullptr, ProgressBar("checking"));
}

// A lock records whole tensors, so for slices those are hashed too.
absl::Status CheckAgainstLock(const Subject& subject, std::vector<Checksum> made,
                              Generator& generator) {
  if (!subject.from_lock) return absl::OkStatus();
  const Selection& selection = subject.selection;
  if (selection.sliced) {
    SAMESEED_ASSIGN_OR_RETURN(made, WholeChecksums(selection, generator));
  }
  std::vector<std::string> faults;
  size_t unchecked = 0;
  for (size_t i = 0; i < made.size(); ++i) {
    const std::optional<uint64_t> recorded = selection.Recorded(i);
    if (!recorded) ++unchecked;
    if (!recorded || *recorded == made[i].crc64) continue;
    faults.push_back(absl::StrCat(Printable(selection.tasks[i].name), ": crc64 is ",
                                  FormatCrc(made[i].crc64), ", but the lock says ",
                                  FormatCrc(*recorded)));
  }
  if (unchecked > 0)
    std::fputs("sameseed: note: the lock's checksums are for another seed\n", stderr);
  if (!faults.empty()) faults.emplace_back("if the lock was edited, lock the manifest again");
  if (faults.empty() && !subject.lock_problem.empty()) faults.push_back(subject.lock_problem);
  return faults.empty() ? absl::OkStatus() : Mismatch(absl::StrJoin(faults, "\n"));
}

// The first few values of the first few tensors, which takes no longer for a huge model.
absl::Status Preview(const Selection& selection, const Flags& flags) {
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
  SAMESEED_ASSIGN_OR_RETURN(const Source source, Source::Open(flags, WorkOf(tasks)));
  MemorySink sink(addresses);
  SAMESEED_RETURN_IF_ERROR(source->Generate(tasks, &sink, ProgressBar("generating")).status());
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
  return CheckNotOverwriting(flags, output);
}

}  // namespace

absl::Status Gen(const Flags& flags) {
  if (flags.max_file_size && !flags.output) return BadInput("--max-file-size needs -o FOLDER");
  if (!flags.output && flags.json) return Hash(flags);
  SAMESEED_ASSIGN_OR_RETURN(const std::unique_ptr<Subject> subject, Subject::Load(flags));
  const Selection& selection = subject->selection;
  if (!flags.output) return Preview(selection, flags);

  const std::string& output = *flags.output;
  std::optional<uint64_t> max_file_size;
  SAMESEED_RETURN_IF_ERROR(
      ReadFlag("--max-file-size", flags.max_file_size, ParseByteSize, max_file_size));
  SAMESEED_RETURN_IF_ERROR(CheckOutput(flags, output));
  SAMESEED_ASSIGN_OR_RETURN(const Source source, Source::Open(flags, WorkOf(selection.tasks)));
  SAMESEED_ASSIGN_OR_RETURN(WeightWriter writer,
                            WeightWriter::Open(output, selection.tasks, max_file_size));
  const ProgressBar clock("");
  FileSink sink(writer);
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<Checksum> checksums,
                            source->Generate(selection.tasks, &sink, ProgressBar("generating")));
  SAMESEED_RETURN_IF_ERROR(CheckAgainstLock(*subject, checksums, *source));
  SAMESEED_RETURN_IF_ERROR(writer.Prepare());
  FinishRegardless();
  SAMESEED_RETURN_IF_ERROR(writer.Commit());

  if (flags.json) return Print(FormatChecksums(selection, checksums, true));
  if (IsStandardOutput(output)) return absl::OkStatus();
  const std::optional<std::string> digest = Digest(selection, checksums);
  const bool raw = !max_file_size && writer.size() == BytesOf(selection.tasks);
  return Print(absl::StrFormat(
      "wrote %s: %s, %s%s in %.2f s\n%s%s", Printable(output), Count(checksums.size(), "tensor"),
      FormatBytes(static_cast<double>(writer.size())), raw ? " of raw bytes" : "", clock.seconds(),
      checksums.size() == 1 ? "crc64 " + FormatCrc(checksums[0].crc64) + "\n" : "",
      digest ? "digest " + *digest + "\n" : ""));
}

absl::Status Hash(const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(const std::unique_ptr<Subject> subject, Subject::Load(flags));
  const Selection& selection = subject->selection;
  SAMESEED_ASSIGN_OR_RETURN(const Source source, Source::Open(flags, WorkOf(selection.tasks)));
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<Checksum> checksums,
                            source->Generate(selection.tasks, nullptr, ProgressBar("hashing")));
  SAMESEED_RETURN_IF_ERROR(Print(FormatChecksums(selection, checksums, flags.json)));
  return selection.sliced ? absl::OkStatus() : CheckAgainstLock(*subject, checksums, *source);
}

}  // namespace sameseed::cli
