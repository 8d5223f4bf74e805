// lock, and lock --check.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/text.h"
#include "core/check/verify.h"
#include "core/io/output_file.h"
#include "core/plan/work.h"
#include "core/write/write.h"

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

absl::Status Check(const Flags& flags, const Weights& weights, const Context& context) {
  SAMESEED_ASSIGN_OR_RETURN(const std::string path,
                            flags.output ? *flags.output : DefaultLockPath(weights));
  SAMESEED_ASSIGN_OR_RETURN(const LockVerdict checked, CheckLock(weights, path, context));
  return Report(checked.verdict, flags.json, FixCommand(flags, path, checked.all_chosen));
}

}  // namespace

absl::Status Lock(const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(const auto weights, WeightsOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(const Session session, Session::Open(flags, WorkOf(weights->tasks())));
  if (flags.check) return Check(flags, *weights, session.context());

  const Flags::Text path = flags.output == "-" ? std::nullopt : flags.output;
  SAMESEED_ASSIGN_OR_RETURN(const Locked locked, MakeLock(*weights, path, session.context()));
  if (flags.json) return Print(FormatChecksums(weights->selection(), locked.checksums, true));
  if (!path) return Print(locked.text);
  if (IsStandardOutput(*path)) return absl::OkStatus();
  Announce(absl::StrCat("wrote ", Printable(*path), ": ", Count(weights->tasks().size(), "tensor"),
                        "\ndigest ", *locked.checksums.digest, "\n"));
  return absl::OkStatus();
}

}  // namespace sameseed::cli
