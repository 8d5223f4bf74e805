// info and selftest.
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/text.h"
#include "core/engine/selftest.h"

namespace sameseed::cli {
namespace {

std::string QuotedList(const std::vector<std::string>& items) {
  const auto quote = [](std::string* out, const std::string& item) { *out += Quote(item); };
  return "[" + absl::StrJoin(items, ", ", quote) + "]";
}

std::vector<std::string> CpuTargets() {
  std::vector<std::string> targets;
  for (const CpuKernels* kernels : AvailableKernels()) targets.emplace_back(kernels->target);
  return targets;
}

Json AsJson(const Capabilities& c) {
  Json json;
  if (!c.address.empty()) json.Text("address", c.address);
  if (!c.problem.empty()) return json.Text("problem", c.problem);
  std::vector<std::string> backends;
  backends.reserve(c.backends.size());
  for (const BackendReport& b : c.backends) {
    backends.push_back(
        Json().Text("name", b.name).Boolean("in_use", b.in_use).Text("problem", b.problem).Close());
  }
  json.Text("version", c.version)
      .Raw("formats", "[" + absl::StrJoin(c.formats, ", ") + "]")
      .Integer("threads", c.threads)
      .List("backends", backends)
      .Raw("dtypes", QuotedList(c.dtypes))
      .Raw("initializers", QuotedList(c.initializers));
  if (c.address.empty()) return json.Raw("cpu_targets", QuotedList(CpuTargets()));
  return json.Text("max_work", absl::StrCat(c.max_work));
}

std::string AsTable(const Capabilities& c) {
  std::vector<std::vector<std::string>> rows;
  if (!c.address.empty()) rows.push_back({"server", c.address});
  if (!c.problem.empty()) return FormatTable({rows[0], {"problem", c.problem}});
  rows.push_back({"version", Printable(c.version)});
  rows.push_back({"formats", absl::StrJoin(c.formats, ", ")});
  rows.push_back({"threads", absl::StrCat(c.threads)});
  for (const BackendReport& b : c.backends) {
    rows.push_back({"back end",
                    Printable(b.name) + (b.in_use ? "" : ", not in use: " + Printable(b.problem))});
  }
  if (c.address.empty()) rows.push_back({"cpu targets", absl::StrJoin(CpuTargets(), ", ")});
  if (c.max_work > 0)
    rows.push_back({"work limit", absl::StrCat(c.max_work, " elements a request")});
  rows.push_back({"dtypes", Printable(absl::StrJoin(c.dtypes, ", "))});
  rows.push_back({"initializers", Printable(absl::StrJoin(c.initializers, ", "))});
  return FormatTable(rows);
}

// The results. Each runtime that has no GPU is added to `skipped`.
std::vector<SelfTestResult> TestEverything(std::vector<BackendReport>& skipped) {
  const Hardware hardware;
  std::vector<SelfTestResult> results;
  const CpuKernels* trusted = &ScalarKernels();
  for (const CpuKernels* kernels : hardware.cpu_targets) {
    results.push_back(sameseed::SelfTest(*kernels, nullptr, SelfTestDepth::kFull));
    if (results.back().status.ok() && trusted == &ScalarKernels()) trusted = kernels;
  }
  for (const gpu::Api api : gpu::kApis) {
    const absl::StatusOr<int> count = hardware.CountGpus(api);
    if (!count.ok()) {
      skipped.push_back({std::string(Name(api)), false, std::string(count.status().message())});
    }
    for (gpu::Id id(0, api); id.ordinal < count.value_or(0); ++id.ordinal) {
      const absl::StatusOr<std::shared_ptr<GpuBackend>> gpu = hardware.OpenGpu(id);
      results.push_back(gpu.ok() ? sameseed::SelfTest(*trusted, gpu->get(), SelfTestDepth::kFull)
                                 : SelfTestResult{id.name(), 0, 0, gpu.status()});
    }
  }
  return results;
}

}  // namespace

absl::Status Info(const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(const Session session, Session::Open(flags, UINT64_MAX));
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<Capabilities> all,
                            session.context().generator.Describe());
  std::vector<std::string> items;
  items.reserve(all.size());
  for (const Capabilities& c : all) items.push_back(flags.json ? AsJson(c).Close() : AsTable(c));
  if (!flags.json) return Print(absl::StrJoin(items, "\n"));
  // The first machine that answered is at the top level, so one reader serves both cases.
  Json json = AsJson(*std::min_element(all.begin(), all.end(), [](const auto& a, const auto& b) {
    return a.problem.size() < b.problem.size();
  }));
  if (!all[0].address.empty()) json.List("replicas", items);
  return Print(json.Close() + "\n");
}

absl::Status SelfTest(const Flags& flags) {
  std::vector<BackendReport> skipped;
  bool ok = true;
  std::vector<std::string> items;
  std::vector<std::vector<std::string>> rows = {{"back end", "answers", "time", "result"}};
  for (const auto& [backend, answers, seconds, status] : TestEverything(skipped)) {
    ok &= status.ok();
    rows.push_back({backend, absl::StrCat(answers), absl::StrFormat("%.1f ms", seconds * 1000),
                    status.ok() ? "passed" : absl::StrCat("FAILED: ", status.message())});
    items.push_back(Json()
                        .Text("name", backend)
                        .Text("result", status.ok() ? "passed" : "failed")
                        .Integer("answers", answers)
                        .Real("seconds", seconds)
                        .Text("problem", status.message())
                        .Close());
  }
  for (const auto& [name, in_use, problem] : skipped) {
    rows.push_back({name, "-", "-", "skipped: " + problem});
    items.push_back(
        Json().Text("name", name).Text("result", "skipped").Text("problem", problem).Close());
  }
  SAMESEED_RETURN_IF_ERROR(
      Print(flags.json ? Json().Boolean("ok", ok).List("backends", items).Close() + "\n"
                       : FormatTable(rows)));
  return ok ? absl::OkStatus() : Mismatch("a back end gives wrong bits, and will not be used");
}

}  // namespace sameseed::cli
