#include "core/plan/stages.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/arrangement.h"
#include "core/plan/cutting.h"

namespace sameseed {
namespace {

constexpr uint64_t kMaxNormGroups = 1 << 28;

absl::Status CheckStepCount(size_t steps) {
  if (steps <= format::kMaxSteps) return absl::OkStatus();
  return BadInput("then: is over the limit of ", format::kMaxSteps, " steps");
}

void FindExtremes(init::Literal& literal) {
  const std::vector<Number>& values = *literal.values;
  if (values.size() <= 3) return;
  const auto [least, greatest] = std::ranges::minmax_element(
      values, {}, [](const Number& n) { return std::pair(n.real, n.Whole().value_or(0)); });
  const auto* fraction = std::find_if(values.data(), &values.back(), std::not_fn(&Number::Whole));
  literal.extremes =
      std::make_shared<std::vector<Number>>(std::vector{*least, *greatest, *fraction});
}

// The source of an initializer on a view of the spec's tensor. A draw is indexed as the tensor is,
// so that each element keeps its own word, and anything else as the view is.
absl::StatusOr<Source> SourceOf(Initializer& initializer, const View* part,
                                const TensorSpec& spec) {
  const Shape& shape = part != nullptr ? part->shape : spec.shape;
  SAMESEED_ASSIGN_OR_RETURN(initializer, Resolve(initializer, shape));
  SAMESEED_ASSIGN_OR_RETURN(Source::Rule rule, Source::RuleOf(initializer));
  Source source = {shape, std::move(rule), {}, spec.sequence};
  if (source.distribution() != nullptr) source.shape = spec.shape;
  if (auto* literal = std::get_if<init::Literal>(&source.rule)) FindExtremes(*literal);
  if (!source.Is<init::Orthogonal>()) return source;
  SAMESEED_ASSIGN_OR_RETURN(Source::Rule normal, Source::RuleOf(init::Normal()));
  std::vector<Patch> patches;
  if (Elements(shape) > 0)
    patches.push_back({(part != nullptr ? *part : View::Of(shape)).FromTensor()});
  source.input = std::make_shared<Values>(
      Shape{shape[0], Elements(Shape(shape.begin() + 1, shape.end()))},
      Values::Sources{{spec.shape, std::move(normal), {}, spec.sequence}}, std::move(patches));
  return source;
}

// A tensor seen as a matrix, with one row for each group of elements that share a norm.
struct Groups {
  // Also resolves and sorts the axes.
  static absl::StatusOr<Groups> Along(Axes& axes, const Shape& shape) {
    SAMESEED_ASSIGN_OR_RETURN(axes, At("axes", ResolveAxes(axes, shape.size())));
    std::ranges::sort(axes);
    Axes order;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (!std::ranges::binary_search(axes, axis)) order.push_back(axis);
    }
    const Shape kept = View::Of(shape).Permuted(order).shape;
    if (Elements(kept) > kMaxNormGroups) return BadInput("it is over the limit of 2^28 norms");
    order.insert(order.end(), axes.begin(), axes.end());
    return Groups{View::Of(shape).Permuted(order), kept};
  }

  // For a tensor that is not empty.
  absl::StatusOr<std::shared_ptr<const Values>> MatrixOf(const Values& values,
                                                         Budget& budget) const {
    if (values.Any(&Source::gives_words)) return BadInput("bits gives words, which have no norm");
    SAMESEED_ASSIGN_OR_RETURN(auto patches, Through(values, view.FromTensor(), budget));
    const Shape shape = {Elements(kept), Elements(view.shape) / Elements(kept)};
    return std::make_shared<const Values>(shape, values.sources(), std::move(patches));
  }

  View view;
  Shape kept;  // The sizes of the other axes.
};

Shape Squeezed(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

absl::StatusOr<Source> SourceOf(init::Norm& norm, const TensorSpec& spec, Budget& budget) {
  if (norm.of == nullptr) return BadInput("of: is missing");
  if (IsMadeFromOthers(norm.of->init))
    return BadInput("of: must be a tensor with an init of its own");
  auto of = std::make_shared<TensorSpec>(*norm.of);
  of->sequence = spec.sequence;
  SAMESEED_ASSIGN_OR_RETURN(const Values values, At("of", ValuesOf(*of, budget)));
  norm.of = of;
  SAMESEED_ASSIGN_OR_RETURN(const Groups groups, Groups::Along(norm.axes, of->shape));
  if (Squeezed(groups.kept) != Squeezed(spec.shape)) {
    return BadInput("those of ", FormatShape(of->shape), " along these axes have the shape ",
                    FormatShape(groups.kept), ", not ", FormatShape(spec.shape));
  }
  if (Elements(of->shape) == 0) return Source{spec.shape, init::Constant{}};
  Source source = {spec.shape, Source::RowNorms{}};
  SAMESEED_ASSIGN_OR_RETURN(source.input, groups.MatrixOf(values, budget));
  return source;
}

absl::StatusOr<Values> FirstValues(TensorSpec& spec, Budget& budget) {
  SAMESEED_RETURN_IF_ERROR(CheckStepCount(spec.steps.size()));
  auto* norm = std::get_if<init::Norm>(&spec.init);
  SAMESEED_ASSIGN_OR_RETURN(Source source, norm != nullptr
                                               ? At("norm", SourceOf(*norm, spec, budget))
                                               : At("init", SourceOf(spec.init, nullptr, spec)));
  source.steps = spec.steps;
  return Values(std::move(source));
}

// Further steps start from the f32 value, so those that came before end by rounding.
absl::StatusOr<Source> WithFurtherSteps(Source source, const SharedList<format::Program>& further) {
  SAMESEED_RETURN_IF_ERROR(CheckStepCount(source.steps.size() + further.size()));
  std::vector<format::Program> steps(source.steps.begin(), source.steps.end());
  if (!steps.empty()) steps.back().push_back({format::Op::kRound});
  steps.insert(steps.end(), further.begin(), further.end());
  source.steps = SharedList(std::move(steps));
  return source;
}

absl::Status ApplyPart(TensorPart& part, const TensorSpec& spec, Values::Sources& sources,
                       PatchSet& patches, Budget& budget) {
  SAMESEED_RETURN_IF_ERROR(part.view.Check(Elements(spec.shape)));
  SAMESEED_RETURN_IF_ERROR(CheckStepCount(part.steps.size()));
  if (!part.init && part.steps.empty()) return BadInput("needs init, then, or both");
  if (part.init) {
    if (IsMadeFromOthers(*part.init)) return BadInput("init: cannot be made from other tensors");
    SAMESEED_ASSIGN_OR_RETURN(sources.emplace_back(),
                              At("init", SourceOf(*part.init, &part.view, spec)));
    sources.back().steps = part.steps;
  }
  if (Elements(part.view.shape) == 0) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(auto taken, patches.Take(part.view.InPlace(), budget));
  if (part.init) {
    const bool draws = sources.back().distribution() != nullptr;
    patches.Add({draws ? part.view.InPlace() : part.view.ToTensor(),
                 static_cast<uint32_t>(sources.size() - 1)});
    return CheckPatchCount(patches.size());
  }
  std::map<uint32_t, uint32_t> stepped;
  for (Patch& patch : taken) {
    const auto [position, fresh] = stepped.emplace(patch.source, sources.size());
    if (fresh) {
      SAMESEED_ASSIGN_OR_RETURN(Source source, WithFurtherSteps(sources[patch.source], part.steps));
      for (const format::Program& step : source.steps)
        SAMESEED_RETURN_IF_ERROR(budget.Spend(1 + step.size() / 4));
      sources.push_back(std::move(source));
    }
    patches.Add({std::move(patch.map), position->second});
  }
  return CheckPatchCount(patches.size());
}

// Values with only those of the sources that some patch reads.
Values Pruned(const Shape& shape, Values::Sources sources, std::vector<Patch> patches) {
  std::ranges::sort(patches, {}, [](const Patch& patch) { return patch.map.target; });
  std::vector<uint32_t> positions(sources.size(), UINT32_MAX);
  Values::Sources kept;
  for (Patch& patch : patches) {
    uint32_t& position = positions[patch.source];
    if (position == UINT32_MAX) {
      position = kept.size();
      kept.push_back(std::move(sources[patch.source]));
    }
    patch.source = position;
  }
  return {shape, std::move(kept), std::move(patches)};
}

absl::Status ApplyParts(TensorSpec& spec, Values& values, Budget& budget) {
  if (spec.parts.empty()) return absl::OkStatus();
  if (spec.parts.size() > kMaxParts) return BadInput("is over the limit of ", kMaxParts, " parts");
  if (IsMadeFromOthers(spec.init)) return BadInput("a norm takes none");
  std::vector<TensorPart> parts(spec.parts.begin(), spec.parts.end());
  Values::Sources sources = values.sources();
  PatchSet patches(values.patches());
  for (size_t i = 0; i < parts.size(); ++i) {
    SAMESEED_RETURN_IF_ERROR(
        At(absl::StrCat("part ", i + 1), ApplyPart(parts[i], spec, sources, patches, budget)));
  }
  spec.parts = SharedList(std::move(parts));
  values = Pruned(spec.shape, std::move(sources), std::move(patches).Release());
  return budget.Keep(values.patch_count());
}

// The ranges of flat indices are non-empty, rising and disjoint.
absl::StatusOr<Values> WithZeros(const Values& values, absl::Span<const Range> ranges,
                                 Budget& budget) {
  Values::Sources sources = values.sources();
  sources.push_back({values.shape(), init::Constant{Number::Integer(0)}});
  std::vector<Patch> patches;
  uint64_t reached = 0;
  const auto keep_until = [&](uint64_t end) {
    std::vector<Patch> kept = values.PatchesIn(Whole(values.shape()), {reached, end});
    std::ranges::move(kept, std::back_inserter(patches));
    // The first piece is paid for by the row's own place in the list.
    return budget.Spend(std::max<size_t>(kept.size(), 1) - 1);
  };
  for (const Range range : ranges) {
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(8 * sizeof(Patch)));
    SAMESEED_RETURN_IF_ERROR(keep_until(range.begin));
    patches.push_back({IndexMap::Identity(range), static_cast<uint32_t>(sources.size() - 1)});
    reached = range.end;
  }
  SAMESEED_RETURN_IF_ERROR(keep_until(Elements(values.shape())));
  return Values(values.shape(), std::move(sources), std::move(patches));
}

absl::Status ApplyZeroRows(TensorSpec& spec, Values& values, Budget& budget) {
  if (spec.zero_rows.empty()) return absl::OkStatus();
  std::vector<uint64_t> rows(spec.zero_rows.begin(), spec.zero_rows.end());
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  if (spec.shape.empty() || rows.back() >= spec.shape[0]) {
    return BadInput("the shape ", FormatShape(spec.shape), " has no row ", rows.back());
  }
  const uint64_t row_size = Elements(spec.shape) / spec.shape[0];
  std::vector<Range> ranges;
  for (const uint64_t row : rows) {
    if (ranges.empty() || ranges.back().end != row * row_size) ranges.push_back({row * row_size});
    ranges.back().end = (row + 1) * row_size;
  }
  if (row_size > 0) {
    SAMESEED_ASSIGN_OR_RETURN(values, WithZeros(values, ranges, budget));
  }
  spec.zero_rows = SharedList(std::move(rows));
  return absl::OkStatus();
}

absl::StatusOr<Values> ArrangedValues(const init::Arranged& arranged, const TensorSpec& spec) {
  if (!spec.steps.empty() || !spec.parts.empty() || !spec.zero_rows.empty() ||
      spec.normalize != nullptr) {
    return BadInput("init: an arranged tensor takes no then, parts, zero_rows or normalize");
  }
  const Values& values = arranged.arrangement->values;
  if (values.shape() == spec.shape) return values;
  return BadInput("shape: is ", FormatShape(spec.shape), ", but its expression gives ",
                  FormatShape(values.shape()));
}

absl::Status ApplyNormalize(TensorSpec& spec, Values& values, Budget& budget) {
  if (spec.normalize == nullptr) return absl::OkStatus();
  Normalize normalize = *spec.normalize;
  if (!std::isfinite(normalize.to)) return BadInput("to: must be finite");
  SAMESEED_ASSIGN_OR_RETURN(const Groups groups, Groups::Along(normalize.axes, spec.shape));
  spec.normalize = std::make_shared<Normalize>(normalize);
  if (Elements(spec.shape) == 0) return absl::OkStatus();
  Source source = {groups.view.shape,
                   Source::NormalizedRows{normalize.to, std::make_shared<Values>(values),
                                          std::make_shared<IndexMap>(groups.view.FromTensor())}};
  SAMESEED_ASSIGN_OR_RETURN(source.input, groups.MatrixOf(values, budget));
  values = Values(spec.shape, {std::move(source)}, {{groups.view.ToTensor()}});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Values> ValuesOf(TensorSpec& spec, Budget& budget) {
  SAMESEED_RETURN_IF_ERROR(At("shape", CheckShape(spec.shape)));
  if (const auto* arranged = std::get_if<init::Arranged>(&spec.init))
    return ArrangedValues(*arranged, spec);
  SAMESEED_ASSIGN_OR_RETURN(Values values, FirstValues(spec, budget));
  SAMESEED_RETURN_IF_ERROR(At("parts", ApplyParts(spec, values, budget)));
  SAMESEED_RETURN_IF_ERROR(At("zero_rows", ApplyZeroRows(spec, values, budget)));
  SAMESEED_RETURN_IF_ERROR(At("normalize", ApplyNormalize(spec, values, budget)));
  return values;
}

}  // namespace sameseed
