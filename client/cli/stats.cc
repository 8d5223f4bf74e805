// stats.
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/engine/statistics.h"
#include "core/plan/work.h"

namespace sameseed::cli {
namespace {

std::optional<double> IfAny(const Statistics& s, double value) {
  return s.count > 0 ? std::optional(value) : std::nullopt;
}

std::string Short(std::optional<double> value) {
  return value ? absl::StrFormat("%.6g", *value) : "-";
}

std::string AsJson(const Selection& selection, const std::vector<Statistics>& all) {
  std::vector<std::string> items;
  for (size_t i = 0; i < all.size(); ++i) {
    const Statistics& s = all[i];
    items.push_back(Json()
                        .Tensor(selection.tasks[i], selection.sliced)
                        .Integer("count", s.count)
                        .Real("min", IfAny(s, s.min))
                        .Real("max", IfAny(s, s.max))
                        .Real("amax", IfAny(s, s.amax))
                        .Real("mean", IfAny(s, s.mean))
                        .Real("std", IfAny(s, s.std))
                        .Real("expected_std", ExpectedStd(selection.tasks[i]))
                        .Raw("histogram", "[" + absl::StrJoin(s.histogram, ", ") + "]")
                        .Close());
  }
  return Json().List("tensors", items).Close() + "\n";
}

std::string AsTable(const Selection& selection, const std::vector<Statistics>& all) {
  std::vector<std::vector<std::string>> rows = {
      {"name", "dtype", "shape", "min", "max", "amax", "mean", "std", "expected std"}};
  for (size_t i = 0; i < all.size(); ++i) {
    const Task& task = selection.tasks[i];
    const Statistics& s = all[i];
    rows.push_back({Printable(task.name), std::string(sameseed::Info(task.region.dtype).name),
                    FormatExtent(task.region)});
    for (const double value : {s.min, s.max, s.amax, s.mean, s.std}) {
      rows.back().push_back(Short(IfAny(s, value)));
    }
    rows.back().push_back(Short(ExpectedStd(task)));
  }
  return FormatTable(rows);
}

// One line for each bin, labelled with its lower edge. Any bin that is not empty gets a mark.
std::string Drawn(const Statistics& s) {
  constexpr int kWidth = 50;
  if (s.count == 0 || s.min == s.max) return "";
  const auto most = static_cast<double>(*std::max_element(s.histogram.begin(), s.histogram.end()));
  const double step = (s.max - s.min) / static_cast<double>(s.histogram.size());
  // Enough digits to tell the edges apart, however far they are from zero.
  const int digits = std::clamp(static_cast<int>(std::log10(s.amax / step)) + 3, 3, 12);
  std::string text = "\n";
  for (size_t bin = 0; bin < s.histogram.size(); ++bin) {
    const auto count = static_cast<double>(s.histogram[bin]);
    absl::StrAppendFormat(
        &text, "%14.*g |%-*s %d\n", digits, s.min + step * static_cast<double>(bin), kWidth,
        std::string(static_cast<size_t>(std::ceil(kWidth * count / most)), '#'), s.histogram[bin]);
  }
  return text;
}

}  // namespace

absl::Status Stats(const Flags& flags) {
  uint64_t bins = kDefaultBins;
  SAMESEED_RETURN_IF_ERROR(ReadFlag("--bins", flags.bins, ParseUint64, bins));
  SAMESEED_RETURN_IF_ERROR(CheckBins(bins));
  SAMESEED_ASSIGN_OR_RETURN(const auto weights, WeightsOf(flags));
  const Selection& selection = weights->selection();
  SAMESEED_ASSIGN_OR_RETURN(const Session session, Session::Open(flags, WorkOf(selection.tasks)));
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<Statistics> all,
                            Measure(*weights, bins, session.context()));
  if (flags.json) return Print(AsJson(selection, all));
  const bool one = !all.empty() && all.size() == selection.tasks[0].encoding().parts().size();
  const bool draw = one && (isatty(STDOUT_FILENO) == 1 || flags.bins);
  return Print(AsTable(selection, all) + (draw ? Drawn(all[0]) : ""));
}

}  // namespace sameseed::cli
