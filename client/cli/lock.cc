// lock, and lock --check.
#include "core/io/lock.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/progress_bar.h"
#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/text.h"
#include "core/engine/digest.h"
#include "core/io/output_file.h"
#include "core/io/weight_reader.h"

namespace sameseed::cli {
namespace {

std::string ShellWord(const std::string& word) {
  const bool plain = !word.empty() && std::all_of(word.begin(), word.end(), [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-_./:=,@", c);
  });
  if (plain) return word;
  return "'" +
         absl::StrReplaceAll(Printable(word) == word || word.empty() ? word : Quote(word),
                             {{"'", "'\\''"}}) +
         "'";
}

std::string FixCommand(const Flags& flags, const std::string& path, bool keep_only) {
  std::string command = "sameseed";
  for (size_t i = 0; i < flags.command_line.size(); ++i) {
    const std::string& word = flags.command_line[i];
    if (!keep_only && word == "--only") {
      ++i;
    } else if (word != "--check" && word != "--json" &&
               (keep_only || !absl::StartsWith(word, "--only="))) {
      absl::StrAppend(&command, " ", ShellWord(word));
    }
  }
  return flags.output ? command : absl::StrCat(command, " -o ", ShellWord(path));
}

std::string FormatSeed(std::optional<uint64_t> seed) { return seed ? absl::StrCat(*seed) : "none"; }

absl::StatusOr<std::string> LockToCheck(const Flags& flags, const Subject& subject) {
  if (flags.output) return *flags.output;
  if (!flags.manifest || *flags.manifest == "-") return BadInput("--check needs -o LOCK");
  if (subject.from_lock) return *flags.manifest;
  return std::filesystem::path(*flags.manifest).replace_extension(".lock").string();
}

// A lock may replace any lock, however damaged, but not weights or another model's manifest.
absl::Status CheckReplaceable(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    return absl::OkStatus();
  }
  const absl::StatusOr<Descriptor> file = OpenForReading(path);
  std::string start;
  if (!file.ok() || !ReadMore(*file, path, 4096, start).ok()) return absl::OkStatus();
  const bool manifest = absl::StrContains(start, "shape") && !absl::StrContains(start, "crc64");
  if (!manifest && !WeightFiles::Recognizes(path)) return absl::OkStatus();
  return BadInput("-o ", Printable(path), " would overwrite a file that is not a lock");
}

void NoteStaleChecksums(const Subject& subject, absl::Span<const uint64_t> crcs) {
  bool stale = !subject.lock_problem.empty();
  for (size_t i = 0; i < crcs.size(); ++i) {
    stale |= subject.selection.Recorded(i).value_or(crcs[i]) != crcs[i];
  }
  if (!stale) return;
  std::fputs("sameseed: note: the old lock's checksums did not fit its specs\n", stderr);
}

absl::Status Check(const Flags& flags, const Subject& subject, Generator& generator) {
  SAMESEED_ASSIGN_OR_RETURN(const std::string path, LockToCheck(flags, subject));
  Verdict verdict;
  verdict.expected = Printable(path);
  verdict.actual = flags.manifest ? Printable(*flags.manifest) : "the flags";
  verdict.fix = FixCommand(flags, path, true);
  if (std::error_code ignored; path != "-" && !std::filesystem::exists(path, ignored)) {
    verdict.problems.push_back(verdict.expected + ": the lock is missing");
    return verdict.Report(flags.json);
  }
  SAMESEED_ASSIGN_OR_RETURN(const Manifest lock, Manifest::Load(path));
  if (!lock.is_lock) return BadInput(lock.source, ": is a manifest, not a lock");
  SAMESEED_ASSIGN_OR_RETURN(const Choice choice, ChoiceOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(const std::unique_ptr<Subject> locked, Subject::Of(lock, {}, choice));
  // With --only, the fix would drop the lock's other tensors.
  const auto chosen = [&](const Model::Tensor& tensor) { return choice.only.Matches(tensor.name); };
  verdict.fix = FixCommand(
      flags, path, std::all_of(locked->model.tensors.begin(), locked->model.tensors.end(), chosen));
  if (locked->model.seed != subject.model.seed) {
    verdict.problems.push_back(absl::StrCat("seed: ", FormatSeed(locked->model.seed), " -> ",
                                            FormatSeed(subject.model.seed)));
  }
  if (!locked->lock_problem.empty()) verdict.problems.push_back(locked->lock_problem);
  SAMESEED_ASSIGN_OR_RETURN(const Inventory expected,
                            Inventory::Of(locked->selection, generator, false, nullptr));
  SAMESEED_ASSIGN_OR_RETURN(const Inventory actual, Inventory::Of(subject.selection, generator,
                                                                  true, ProgressBar("hashing")));
  SAMESEED_ASSIGN_OR_RETURN(verdict.comparison,
                            Compare(expected, actual, Equality::kSpecs, generator, nullptr));
  verdict.digest = expected.Digest();
  return verdict.Report(flags.json);
}

}  // namespace

absl::Status Lock(const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(const std::unique_ptr<Subject> subject, Subject::Load(flags));
  const Selection& selection = subject->selection;
  SAMESEED_ASSIGN_OR_RETURN(const Source source, Source::Open(flags, WorkOf(selection.tasks)));
  if (flags.check) return Check(flags, *subject, *source);

  const std::string path = flags.output.value_or("-");
  if (!subject->from_lock) SAMESEED_RETURN_IF_ERROR(CheckNotOverwriting(flags, path));
  if (!IsStandardOutput(path)) SAMESEED_RETURN_IF_ERROR(CheckReplaceable(path));
  SAMESEED_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file, OutputFile::Create(path));
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<Checksum> checksums,
                            source->Generate(selection.tasks, nullptr, ProgressBar("hashing")));
  std::vector<uint64_t> crcs;
  crcs.reserve(checksums.size());
  for (const Checksum& checksum : checksums) crcs.push_back(checksum.crc64);
  NoteStaleChecksums(*subject, crcs);
  const std::string digest = Digest(selection, checksums).value_or("");
  if (path != "-" || !flags.json) {
    SAMESEED_RETURN_IF_ERROR(
        file->WriteAt(0, FormatLock(subject->model.seed, selection, crcs, digest)));
    SAMESEED_RETURN_IF_ERROR(file->Commit());
  }
  if (flags.json) return Print(FormatChecksums(selection, checksums, true));
  if (path == "-") return absl::OkStatus();
  return Print(absl::StrCat("wrote ", Printable(path), ": ", Count(crcs.size(), "tensor"),
                            "\ndigest ", digest, "\n"));
}

}  // namespace sameseed::cli
