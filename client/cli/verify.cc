// verify, audit and diff.
#include "core/check/verify.h"

#include <algorithm>
#include <future>

#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/arithmetic.h"
#include "core/base/text.h"
#include "core/check/audit.h"
#include "core/check/folders_model.h"

namespace sameseed::cli {
namespace {

absl::StatusOr<Verdict> Compare(ModelOrFiles expected, ModelOrFiles actual, const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(const Session session,
                            Session::Open(flags, SaturatingAdd(expected.Work(), actual.Work())));
  return sameseed::Diff(std::move(expected), std::move(actual), flags.only, session.context());
}

// A checkpoint folder is compared with its own lock, unless something else is given.
Flags WithFoldersLock(Flags flags) {
  if (!flags.lock && !flags.manifest && !flags.init) flags.lock = LockIn(flags.files[0]);
  return flags;
}

bool HoldsASlice(const WeightFiles& files) {
  return std::ranges::any_of(files.tensors, [](const auto& entry) {
    return entry.second.slices.size() == 1 && !entry.second.slices[0].region.whole();
  });
}

}  // namespace

absl::Status Verify(const Flags& flags) {
  // The files' headers are read while the model is planned.
  auto opened = std::async([&] { return ModelOrFiles::OfFiles(flags.files); });
  SAMESEED_ASSIGN_OR_RETURN(auto weights, WeightsOf(WithFoldersLock(flags)));
  SAMESEED_ASSIGN_OR_RETURN(auto sides,
                            SidesToVerify(std::move(weights), flags.files, opened.get()));
  auto& [expected, files] = sides;
  const std::string name = files.files.named ? files.OnlyName().value_or("") : "";
  const bool lone_rank = !expected.weights->selection().sliced && HoldsASlice(files.files);
  SAMESEED_ASSIGN_OR_RETURN(Verdict verdict, Compare(std::move(expected), std::move(files), flags));
  if (lone_rank && !verdict.ok()) {
    verdict.problems.emplace_back(
        "these are one rank's slices; name every rank's files, or add that rank's --shard or "
        "--slice");
  }
  if (flags.init) verdict.expected = "--init";
  if (flags.init && !flags.name && !name.empty()) {
    verdict.problems.push_back(
        absl::StrCat("the file's tensor has a name; add --name ", Quote(name)));
  }
  return Report(verdict, flags.json);
}

absl::Status Audit(const Flags& flags) {
  if (!flags.manifest) return BadInput("give --manifest, with a manifest or a lock");
  Flags seeded = flags;
  seeded.seed = "0";  // Any will do, and the manifest may have none.
  SAMESEED_ASSIGN_OR_RETURN(auto weights, WeightsOf(seeded));
  SAMESEED_ASSIGN_OR_RETURN(const Session session, Session::Open(flags, 0));
  SAMESEED_ASSIGN_OR_RETURN(const Verdict verdict,
                            AuditFiles(std::move(weights), flags.files, session.context()));
  return Report(verdict, flags.json);
}

absl::Status Diff(const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(const OpenOptions options, OpenOptionsOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(ModelOrFiles first, ModelOrFiles::OfPath(flags.files[0], options));
  SAMESEED_ASSIGN_OR_RETURN(ModelOrFiles second, ModelOrFiles::OfPath(flags.files[1], options));
  SAMESEED_ASSIGN_OR_RETURN(const Verdict verdict,
                            Compare(std::move(first), std::move(second), flags));
  return Report(verdict, flags.json);
}

}  // namespace sameseed::cli
