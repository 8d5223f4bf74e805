#include "core/spec/arranged_model.h"

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/arrangement.h"
#include "core/plan/cutting.h"

namespace sameseed {
namespace {

// What is left of a tensor of this many elements, once the sources of the maps are taken away.
absl::StatusOr<std::vector<Patch>> Uncovered(uint64_t elements,
                                             const std::vector<const IndexMap*>& maps,
                                             Budget& budget) {
  std::vector<Range> ranges = {{elements, elements}};
  std::vector<IndexMap> strided;
  for (const IndexMap* map : maps) {
    IndexMap taken = {map->source, map->source, {}};
    for (const IndexMap::Axis& axis : map->axes) {
      if (axis.source_stride != 0)
        taken.axes.push_back({axis.size, axis.source_stride, axis.source_stride});
    }
    taken.Simplify();
    if (taken.contiguous()) {
      ranges.push_back(taken.TargetHull());
    } else {
      strided.push_back(std::move(taken));
    }
  }
  std::ranges::sort(ranges, {}, &Range::begin);
  std::vector<Patch> left;
  uint64_t reached = 0;
  for (const Range range : ranges) {
    if (reached < range.begin) left.push_back({IndexMap::Identity({reached, range.begin})});
    reached = std::max(reached, range.end);
  }
  PatchSet set(std::move(left));
  for (const IndexMap& taken : strided) SAMESEED_RETURN_IF_ERROR(set.Take(taken, budget).status());
  return std::move(set).Release();
}

absl::StatusOr<Encoding> EncodingOf(const Arrangement& arrangement, const Settings& given) {
  std::optional<Encoding> common;
  for (const Arrangement::Operand& operand : arrangement.operands) {
    const Encoding own = operand.plan->encoding();
    Encoding encoding = own.WithDtype(given.dtype.value_or(own.dtype));
    encoding.scaling = given.scaling.value_or(encoding.scaling);
    if (common.value_or(encoding) != encoding) {
      return BadInput(Excerpt(arrangement.operands[0].name), " and ", Excerpt(operand.name),
                      " differ in dtype or scaling; say which this tensor has");
    }
    common = encoding;
  }
  return common.value_or(
      Encoding{given.dtype.value_or(Dtype::kF32), given.scaling.value_or(Scaling::kNone)});
}

std::vector<std::pair<IndexMap, uint64_t>> ConstantsOf(const Values& values) {
  std::vector<std::pair<IndexMap, uint64_t>> constants;
  for (const Patch& patch : values.patches()) {
    if (const auto* constant = std::get_if<init::Constant>(&values.sources()[patch.source].rule))
      constants.emplace_back(patch.map, std::bit_cast<uint64_t>(constant->value.real));
  }
  return constants;
}

// Whether two plans take the same elements from their one operand, and have the same padding.
bool AreArrangedAlike(const Plan& a, const Plan& b) {
  const auto amax_of = [](const Plan& plan) {
    return AmaxOf(plan) != nullptr ? AmaxOf(plan)->expression : "";
  };
  return a.shape() == b.shape() && a.encoding() == b.encoding() && amax_of(a) == amax_of(b) &&
         ArrangementOf(a)->operands[0].maps == ArrangementOf(b)->operands[0].maps &&
         ConstantsOf(a.values()) == ConstantsOf(b.values());
}

class Arranger {
 public:
  Arranger(const Model& model, const Layout& layout, const NameFilter& only)
      : model_(model), layout_(layout), only_(only) {
    for (const Model::Tensor& tensor : model.tensors) {
      tensors_.emplace(tensor.name, &tensor);
      if (only.Matches(tensor.name)) taken_.try_emplace(tensor.plan.get());
    }
    for (const Model::Computed& buffer : model.computed) computed_.emplace(buffer.name, &buffer);
  }

  absl::StatusOr<Model> Run() {
    for (const Layout::Entry& entry : layout_.entries) {
      for (uint64_t i = 0, count = entry.names.size(); i < count; ++i) {
        const std::string name = entry.names[i];
        SAMESEED_RETURN_IF_ERROR(layout_.Locate(entry, name, Add(entry, i, name)));
      }
    }
    for (const Model::Tensor& tensor : model_.tensors)
      SAMESEED_RETURN_IF_ERROR(At(layout_.source, CheckCovered(tensor)));
    for (const Model::Tensor& tensor : arranged_.tensors)
      SAMESEED_RETURN_IF_ERROR(At(layout_.source, ClaimScalesNames(tensor)));
    Tie();
    arranged_.format = model_.format;
    arranged_.seed = model_.seed;
    return std::move(arranged_);
  }

 private:
  absl::StatusOr<std::shared_ptr<const Plan>> Find(const std::string& name) const {
    if (const auto found = tensors_.find(name); found != tensors_.end()) return found->second->plan;
    if (computed_.contains(name))
      return BadInput(Excerpt(name), " is a computed buffer, which a layout can only rename");
    return BadInput("the manifest has no tensor ", Excerpt(name), DidYouMean(name, model_.Names()));
  }

  absl::StatusOr<std::shared_ptr<const Arrangement>> Parse(std::string expression) {
    return Arrangement::Parse(
        std::move(expression), [this](const std::string& operand) { return Find(operand); },
        budget_);
  }

  absl::Status Add(const Layout::Entry& entry, uint64_t index, const std::string& name) {
    if (const auto [first, fresh] = lines_.emplace(name, entry.line); !fresh) {
      return BadInput("duplicate name, first given on line ", first->second);
    }
    SAMESEED_ASSIGN_OR_RETURN(std::string expression,
                              WithIndices(entry.expression, {entry.names.NumbersOf(index)}));
    if (const std::optional<std::string> lone = LoneName(expression);
        lone && computed_.contains(*lone)) {
      return AddComputed(entry, name, *computed_.at(*lone));
    }
    SAMESEED_ASSIGN_OR_RETURN(const auto arrangement, Parse(expression));
    SAMESEED_ASSIGN_OR_RETURN(const bool chosen, IsChosen(*arrangement));
    if (!chosen) return absl::OkStatus();
    SAMESEED_ASSIGN_OR_RETURN(const Encoding encoding, EncodingOf(*arrangement, entry.encoding));
    init::Arranged arranged = {arrangement};
    if (!entry.amax_of.empty()) {
      SAMESEED_ASSIGN_OR_RETURN(
          expression, At("amax_of", WithIndices(entry.amax_of, {entry.names.NumbersOf(index)})));
      // Tensors that share the arrangement also share the search for its amax.
      std::shared_ptr<const Arrangement>& shared = amax_arrangements_[expression];
      if (shared == nullptr) {
        SAMESEED_ASSIGN_OR_RETURN(shared, At("amax_of", Parse(std::move(expression))));
      }
      arranged.amax_of = shared;
    }
    TensorSpec spec = {.name = name,
                       .shape = entry.shape.value_or(arrangement->values.shape()),
                       .init = std::move(arranged),
                       .dtype = encoding.dtype,
                       .scaling = encoding.scaling};
    SAMESEED_ASSIGN_OR_RETURN(Plan plan, Plan::Make(std::move(spec), model_.format, &budget_));
    arranged_.tensors.push_back({name, std::make_shared<Plan>(std::move(plan))});
    for (const Arrangement::Operand& operand : arrangement->operands) {
      for (const IndexMap& map : operand.maps) taken_.at(operand.plan.get()).push_back(&map);
    }
    return absl::OkStatus();
  }

  absl::Status AddComputed(const Layout::Entry& entry, const std::string& name,
                           const Model::Computed& buffer) {
    if (entry.shape.value_or(buffer.shape) != buffer.shape || entry.encoding.dtype ||
        entry.encoding.scaling) {
      return Find(buffer.name).status();
    }
    if (only_.Matches(buffer.name))
      arranged_.computed.push_back({name, buffer.shape, buffer.dtype, buffer.name});
    return absl::OkStatus();
  }

  // A tied tensor is chosen under all of its names if it is under any.
  absl::StatusOr<bool> IsChosen(const Arrangement& arrangement) const {
    const auto& operands = arrangement.operands;
    if (operands.empty()) return only_.empty();
    const auto chosen = [&](const Arrangement::Operand& operand) {
      return taken_.contains(operand.plan.get());
    };
    const auto in = std::ranges::find_if(operands, chosen);
    const auto out = std::ranges::find_if_not(operands, chosen);
    if (in == operands.end() || out == operands.end()) return in != operands.end();
    return BadInput("it is made from both ", Excerpt(in->name), " and ", Excerpt(out->name),
                    ", but --only chooses just the first");
  }

  absl::Status CheckCovered(const Model::Tensor& tensor) {
    const auto maps = taken_.find(tensor.plan.get());
    if (tensor.tie || maps == taken_.end()) return absl::OkStatus();
    const Shape& shape = tensor.plan->shape();
    SAMESEED_ASSIGN_OR_RETURN(
        const std::vector<Patch> left,
        At(Label(tensor.name), Uncovered(Elements(shape), maps->second, budget_)));
    if (left.empty()) return absl::OkStatus();
    if (maps->second.empty()) {
      return BadInput("the layout leaves out ", Excerpt(tensor.name),
                      "; give it a place, or choose the other tensors with --only");
    }
    uint64_t count = 0;
    uint64_t first = UINT64_MAX;
    for (const Patch& patch : left) {
      count += patch.map.size();
      first = std::min(first, patch.map.target);
    }
    return BadInput("the layout leaves out ", count, " of the ", Elements(shape), " elements of ",
                    Excerpt(tensor.name), ", the first at ",
                    FormatShape(Coordinates(shape, first)));
  }

  absl::Status ClaimScalesNames(const Model::Tensor& tensor) {
    const Encoding encoding = tensor.plan->encoding();
    for (const Part part : encoding.parts().subspan(1)) {
      if (lines_.emplace(encoding.NameOf(part, tensor.name), 0).second) continue;
      return BadInput("the scales of ", Excerpt(tensor.name),
                      " would have the name of another tensor");
    }
    return absl::OkStatus();
  }

  // What is made from a tie's name is tied to what is made in the same way from its target's.
  void Tie() {
    absl::flat_hash_map<const Plan*, const Model::Tensor*> made_from;
    for (const bool ties : {false, true}) {
      for (Model::Tensor& tensor : arranged_.tensors) {
        const auto& operands = ArrangementOf(*tensor.plan)->operands;
        if (operands.size() != 1 || tensors_.at(operands[0].name)->tie != ties) continue;
        const Model::Tensor& first =
            *made_from.emplace(operands[0].plan.get(), &tensor).first->second;
        if (ArrangementOf(*first.plan)->operands[0].name == operands[0].name ||
            !AreArrangedAlike(*first.plan, *tensor.plan))
          continue;
        tensor.tie = true;
        tensor.plan = first.plan;
      }
    }
  }

  const Model& model_;
  const Layout& layout_;
  const NameFilter& only_;
  absl::flat_hash_map<absl::string_view, const Model::Tensor*> tensors_;
  absl::flat_hash_map<absl::string_view, const Model::Computed*> computed_;
  absl::flat_hash_map<const Plan*, std::vector<const IndexMap*>> taken_;  // Of each that is chosen.
  absl::flat_hash_map<std::string, int> lines_;                           // By the layout's names.
  absl::flat_hash_map<std::string, std::shared_ptr<const Arrangement>> amax_arrangements_;
  Budget budget_;
  Model arranged_;
};

}  // namespace

absl::StatusOr<Model> Arrange(const Model& model, const Layout& layout, const NameFilter& only) {
  return Arranger(model, layout, only).Run();
}

}  // namespace sameseed
