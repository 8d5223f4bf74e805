#include "core/check/audit.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/check/tiling.h"
#include "core/check/verify.h"

namespace sameseed {
namespace {

// The chance that any test of a distribution fails in a right model. The rest of the 1 in 10,000
// is for runs that are equal by chance.
constexpr double kFalseAlarm = 5e-5;

std::string Short(double value) { return absl::StrFormat("%.4g", value); }
std::string Percent(double share) { return absl::StrFormat("%.3g%%", 100 * share); }

std::string KindOf(const Source& source) {
  if (source.Is<init::Orthogonal>()) return "an orthogonal matrix";
  if (source.Is<Source::RowNorms>()) return "the norms of its tensor";
  if (source.distribution() == nullptr) return "rows scaled to their norm";
  constexpr std::array<const char*, 4> kNames = {"uniform", "uniform", "normal",
                                                 "truncated normal"};
  return absl::StrCat("a ", kNames[source.distribution()->kind], " distribution",
                      source.has_steps() ? " and its steps" : "");
}

// The mean square that all of a source's elements have exactly, if they have one.
std::optional<double> ExactMeanSquare(const Source& source) {
  if (source.has_steps() || !source.needs_table() || !IsWhollyRandom(source)) return std::nullopt;
  const Shape& matrix = source.input->shape();
  if (const auto* orthogonal = std::get_if<init::Orthogonal>(&source.rule))
    return std::pow(orthogonal->gain, 2) / static_cast<double>(std::max(matrix[0], matrix[1]));
  if (const auto* rows = std::get_if<Source::NormalizedRows>(&source.rule))
    return std::pow(rows->to, 2) / static_cast<double>(matrix[1]);
  return std::nullopt;
}

// One tensor, as all of its holders have it between them.
struct Pooled {
  std::string name;
  const Plan* plan = nullptr;
  Dtype dtype = Dtype::kF32;
  std::map<uint32_t, Tally> tallies;
  std::vector<Mark> marks;
};

// Adds up the surveys of one tensor, counting replicas once, or else says why they make no whole.
absl::StatusOr<std::optional<Difference>> Pool(const std::vector<const Survey*>& surveys,
                                               Pooled& pooled) {
  const Shape& shape = pooled.plan->shape();
  pooled.dtype = surveys[0]->region.dtype;
  std::vector<Holding> holdings;
  std::set<Slice> seen;
  for (const Survey* survey : surveys) {
    const Region& region = survey->region;
    if (region.shape != shape) {
      return Difference{.name = survey->name,
                        .fields = {{"shape", FormatShape(shape), FormatShape(region.shape)}}};
    }
    if (region.dtype != pooled.dtype)
      return Difference{.name = pooled.name, .cause = "its holders disagree on its dtype"};
    holdings.push_back({holdings.size(), region.slice, survey->checksum});
    if (!seen.insert(region.slice).second) continue;
    for (const auto& [source, tally] : survey->tallies) pooled.tallies[source].Add(tally);
    pooled.marks.insert(pooled.marks.end(), survey->marks.begin(), survey->marks.end());
  }
  const auto name_of = [&](uint64_t i) {
    const Survey& survey = *surveys[i];
    return survey.holder + (survey.name == pooled.name ? "" : " as " + Label(survey.name));
  };
  SAMESEED_ASSIGN_OR_RETURN(Assembly assembly, Assemble(shape, std::move(holdings), name_of));
  if (assembly.problem.empty()) return std::nullopt;
  return Difference{.name = pooled.name, .cause = std::move(assembly.problem)};
}

Difference NotItsConstants(const Pooled& tensor, const Tally& tally) {
  return {
      .name = tensor.name,
      .elements = ElementChanges{tally.misfits, Elements(tensor.plan->shape()), tally.first_misfit,
                                 Coordinates(tensor.plan->shape(), tally.first_misfit),
                                 absl::StrFormat("%.9g", tally.expected_there),
                                 absl::StrFormat("%.9g", tally.found_there)}};
}

// Where a source's elements lie, if the tensor has others too.
std::string PartOf(const Plan& plan, uint32_t source) {
  if (plan.values().sources().size() == 1) return "its values";
  const std::vector<Patch> patches = plan.values().patches();
  const uint64_t first = std::ranges::find(patches, source, &Patch::source)->map.target;
  return "the values of its part that begins at " + FormatShape(Coordinates(plan.shape(), first));
}

std::optional<Difference> NotItsDraw(const Pooled& tensor, uint32_t index, const Tally& tally,
                                     const Expectation& expected, double surprise) {
  const Source& source = tensor.plan->values().sources()[index];
  const auto count = static_cast<double>(std::max<uint64_t>(tally.finite, 1));
  const double shift = tally.sum / count;
  const double variance = std::max(0.0, tally.sum_of_squares / count - shift * shift);
  const double mean = expected.mean() + shift;
  // A mean of 0 comes out of the quantiles as a rounding error.
  const double meant = std::abs(expected.mean()) < 1e-6 * expected.std() ? 0 : expected.mean();
  Difference difference = {
      .name = tensor.name,
      .fields = {{"mean", Short(meant), Short(mean)},
                 {"std", absl::StrFormat("%.3g", expected.std()), Short(std::sqrt(variance))}}};
  const auto complain = [&](const auto&... why) {
    difference.cause =
        absl::StrCat(PartOf(*tensor.plan, index), " do not fit ", KindOf(source), why...);
    return difference;
  };
  const std::string misfit = absl::StrCat(
      "the element at ", FormatShape(Coordinates(tensor.plan->shape(), tally.first_misfit)), " is ",
      std::isnan(tally.found_there) ? "NaN" : Short(tally.found_there));
  if (tally.finite < tally.count)
    return complain(": ", tally.count - tally.finite, " of them are NaN or infinite, and ", misfit);
  const auto fits = [&](size_t feature) {
    return expected.Fits(feature, tally.features[feature] / count, tally.count, surprise);
  };
  if (!fits(1) || !fits(0)) return complain(": their ", fits(0) ? "std" : "mean", " is off");
  for (size_t feature = kFeatures - 1; feature >= 2; --feature) {
    if (fits(feature)) continue;
    const std::string lower = Short(expected.lower_cut((feature - 2) / 3));
    const std::string upper = Short(expected.upper_cut((feature - 2) / 3));
    const std::array<std::string, 3> places = {"below " + lower, "above " + upper,
                                               absl::StrCat("outside [", lower, ", ", upper, "]")};
    difference.fields.push_back({"share " + places[(feature - 2) % 3],
                                 Percent(expected.ExpectedOf(feature)),
                                 Percent(tally.features[feature] / count)});
    return complain(": their distribution has another shape");
  }
  if (tally.misfits != 0) {
    return complain(", which stays within [", Short(expected.least()), ", ", Short(expected.most()),
                    "]: ", misfit);
  }
  const std::optional<double> exact = ExactMeanSquare(source);
  if (!exact || tally.count != Elements(source.shape)) return std::nullopt;
  const double found = variance + mean * mean;
  const Precision precision = PrecisionOf(*tensor.plan, tensor.dtype);
  const double error = 2 * precision.StepAt(std::sqrt(*exact)) + 1e-4 * std::sqrt(*exact);
  if (std::abs(std::sqrt(found) - std::sqrt(*exact)) <= error) return std::nullopt;
  difference.fields = {{"root mean square", Short(std::sqrt(*exact)), Short(std::sqrt(found))}};
  return complain(": their norm is off");
}

absl::StatusOr<std::optional<Difference>> Judge(const Pooled& tensor, double surprise,
                                                Surveyor& surveyor, const Context& context) {
  for (const auto& [source, tally] : tensor.tallies) {
    if (!tensor.plan->values().sources()[source].draws_words()) {
      if (tally.misfits != 0) return NotItsConstants(tensor, tally);
      continue;
    }
    SAMESEED_ASSIGN_OR_RETURN(const Expectation* expected,
                              surveyor.Expect(*tensor.plan, source, tensor.dtype, context));
    if (auto difference = NotItsDraw(tensor, source, tally, *expected, surprise)) return difference;
  }
  return std::nullopt;
}

// Remembers the marks of the tensors that it is shown.
class Repeats {
 public:
  std::optional<Difference> Find(const Pooled& tensor) {
    std::optional<Difference> found;
    for (const Mark& mark : tensor.marks) {
      const auto& [other, first] =
          seen_.try_emplace({mark.rank, mark.crc64}, &tensor, &mark).first->second;
      if (found || first->origin == mark.origin) continue;
      found = {.name = tensor.name,
               .cause = absl::StrCat("its random values should be independent, but those at ",
                                     FormatShape(Coordinates(tensor.plan->shape(), mark.index)),
                                     " repeat those at ",
                                     FormatShape(Coordinates(other->plan->shape(), first->index)),
                                     other == &tensor ? "" : " in " + Label(other->name),
                                     ", as when shards or layers are drawn from one seed")};
    }
    return found;
  }

 private:
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, std::pair<const Pooled*, const Mark*>> seen_;
};

}  // namespace

absl::StatusOr<Verdict> Audit(Surveyor& surveyor, const std::vector<Survey>& surveys,
                              std::string label, const Context& context) {
  const Selection& selection = surveyor.weights().selection();
  Verdict verdict = {surveyor.weights().label(), std::move(label)};
  verdict.is_audit = true;
  for (const Model::Computed* buffer : selection.computed)
    verdict.unchecked.push_back(buffer->name);
  std::vector<Difference>& differences = verdict.comparison.differences;
  absl::flat_hash_map<const Plan*, std::vector<const Survey*>> of_plans;
  std::set<std::string> known(verdict.unchecked.begin(), verdict.unchecked.end());
  for (const Survey& survey : surveys) {
    if (const auto plan = surveyor.PlanOf(survey.name)) {
      of_plans[plan.get()].push_back(&survey);
    } else if (known.insert(survey.name).second) {
      differences.push_back({survey.name, Difference::kExtra});
    }
  }
  std::vector<Pooled> tensors;
  double tests = 1;
  for (size_t i = 0; i < selection.tasks.size(); ++i) {
    if (selection.tasks[i].part != Part::kValues) continue;
    Pooled tensor = {selection.tasks[i].name, selection.origins[i].tensor->plan.get()};
    const auto held = of_plans.find(tensor.plan);
    if (held == of_plans.end()) {
      if (Elements(tensor.plan->shape()) != 0)
        differences.push_back({tensor.name, Difference::kMissing});
      continue;
    }
    SAMESEED_ASSIGN_OR_RETURN(std::optional<Difference> difference, Pool(held->second, tensor));
    if (difference) {
      differences.push_back(*std::move(difference));
    } else {
      tests += static_cast<double>(kFeatures * tensor.tallies.size());
      tensors.push_back(std::move(tensor));
    }
  }
  Repeats repeats;
  for (const Pooled& tensor : tensors) {
    SAMESEED_ASSIGN_OR_RETURN(std::optional<Difference> difference,
                              Judge(tensor, std::log(tests / kFalseAlarm), surveyor, context));
    if (!difference) difference = repeats.Find(tensor);
    if (difference) {
      differences.push_back(*std::move(difference));
    } else {
      ++verdict.comparison.matching;
    }
  }
  std::ranges::stable_sort(differences, {}, &Difference::name);
  return verdict;
}

absl::StatusOr<Verdict> AuditFiles(std::shared_ptr<const Weights> weights,
                                   const std::vector<std::string>& paths, const Context& context) {
  const std::vector<std::string> only = weights->options().only;
  SAMESEED_ASSIGN_OR_RETURN(auto sides,
                            SidesToVerify(std::move(weights), paths, ModelOrFiles::OfFiles(paths)));
  auto& [model, files] = sides;
  SAMESEED_RETURN_IF_ERROR(PairUp(model, files, only));
  Surveyor surveyor(model.weights);
  std::vector<Survey> surveys;
  for (const auto& [name, tensor] : files.files.tensors) {
    for (const StoredTensor::FileSlice& slice : tensor.slices) {
      if (!slice.foreign_type.empty() && surveyor.PlanOf(name) != nullptr)
        return BadInput(Label(name), ": an audit cannot read ", Printable(slice.foreign_type));
      const auto read = [&slice](Range local, uint8_t* out) { return slice.Read(local, out); };
      SAMESEED_ASSIGN_OR_RETURN(
          surveys.emplace_back(),
          surveyor.Look(name, Printable(slice.file->path), slice.region, read, context));
    }
  }
  return Audit(surveyor, surveys, files.label, context);
}

}  // namespace sameseed
