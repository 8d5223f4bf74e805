#include "core/plan/arrangement.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/moves.h"
#include "core/syntax/name_pattern.h"

namespace sameseed {
namespace {

constexpr int kMaxNesting = 32;

absl::string_view TakeFirst(absl::string_view& text, size_t length) {
  const absl::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  return taken;
}

// Takes a name in double quotes, in which a backslash makes the next character plain.
absl::StatusOr<std::string> TakeQuoted(absl::string_view& text) {
  std::string name;
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == '"') {
      text.remove_prefix(i + 1);
      return name;
    }
    if (text[i] == '\\' && i + 1 < text.size()) ++i;
    name += text[i];
  }
  return BadInput("the quote at ", Excerpt(text), " is not closed");
}

absl::string_view TakeWord(absl::string_view& text) {
  return TakeFirst(text, text.find_first_of(" \t\n,()|\""));
}

absl::StatusOr<std::vector<int64_t>> IntegersOf(absl::string_view list) {
  std::vector<int64_t> numbers;
  for (const absl::string_view item : ListItems(list)) {
    if (numbers.size() == kMaxRank)
      return BadInput("is over the limit of ", kMaxRank, " dimensions");
    SAMESEED_ASSIGN_OR_RETURN(numbers.emplace_back(), ParseInteger(item));
  }
  return numbers;
}

// Works an expression out as it reads it. A name that holds a range stands for several tensors, so
// each term gives a list.
class Parser {
 public:
  Parser(absl::string_view text, Arrangement::Find find, Budget& budget)
      : rest_(text), find_(find), budget_(budget) {}

  absl::StatusOr<MovedTensor> Whole() {
    SAMESEED_ASSIGN_OR_RETURN(Items items, Chain(0));
    if (Sees("") && !rest_.empty()) return Expected("\"|\" or the end");
    if (items.size() == 1) return std::move(items[0]);
    return BadInput(
        "it gives ", items.size(),
        " tensors; join them with cat or stack, or write {i} for the number in this tensor's name");
  }

  // Each named tensor, and each constant, by its number in the patches.
  std::vector<std::shared_ptr<const Plan>> inputs;
  std::vector<std::pair<std::string, uint32_t>> named;

 private:
  using Items = std::vector<MovedTensor>;

  bool Sees(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::StartsWith(rest_, token);
  }

  bool Take(absl::string_view token) { return Sees(token) && absl::ConsumePrefix(&rest_, token); }

  absl::Status Expected(absl::string_view what) const {
    return BadInput("expected ", what, rest_.empty() ? " at the end" : " at " + Excerpt(rest_));
  }

  // Takes the text before the next of `stops` that is in no brackets of its own.
  absl::string_view TakeUntil(absl::string_view stops) {
    size_t length = 0;
    for (int64_t open = 0;
         length < rest_.size() && (open > 0 || !absl::StrContains(stops, rest_[length]));
         ++length) {
      open += rest_[length] == '(' ? 1 : rest_[length] == ')' ? -1 : 0;
    }
    return TakeFirst(rest_, length);
  }

  absl::StatusOr<Items> Chain(int depth) {
    SAMESEED_ASSIGN_OR_RETURN(Items items, Term(depth));
    while (Take("|")) {
      Sees("");
      const std::string operation = absl::AsciiStrToLower(TakeWord(rest_));
      const std::vector<absl::string_view> known = {"reshape", "permute", "slice", "expand"};
      if (std::ranges::count(known, operation) == 0)
        return BadInput(UnknownName("operation", operation, known));
      if (!Take("(")) return Expected("\"(\"");
      const absl::string_view arguments = TakeUntil(")");
      if (!Take(")")) return Expected("\")\"");
      SAMESEED_RETURN_IF_ERROR(budget_.Spend(items.size() - 1));
      SAMESEED_RETURN_IF_ERROR(At(operation, Apply(operation, arguments, items)));
    }
    return items;
  }

  absl::Status Apply(absl::string_view operation, absl::string_view arguments, Items& items) {
    if (operation == "slice") {
      SAMESEED_ASSIGN_OR_RETURN(const Subscript subscript, Subscript::Parse(arguments));
      for (MovedTensor& item : items) SAMESEED_RETURN_IF_ERROR(item.Take(subscript, budget_));
      return absl::OkStatus();
    }
    SAMESEED_ASSIGN_OR_RETURN(const std::vector<int64_t> numbers, IntegersOf(arguments));
    for (MovedTensor& item : items) {
      SAMESEED_RETURN_IF_ERROR(operation == "reshape"   ? item.Reshape(numbers)
                               : operation == "permute" ? item.Permute(numbers, budget_)
                                                        : item.Expand(numbers, budget_));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Items> Term(int depth) {
    if (depth > kMaxNesting) return BadInput("brackets are over the limit of 32 deep");
    if (Sees("\"")) {
      SAMESEED_ASSIGN_OR_RETURN(const std::string name, TakeQuoted(rest_));
      return Named(NamePattern::Exactly(name));
    }
    const absl::string_view word = TakeWord(rest_);
    if (word.empty()) return Expected("a tensor's name, cat, stack or full");
    if (!Take("(")) {
      SAMESEED_ASSIGN_OR_RETURN(const NamePattern names, NamePattern::Parse(word));
      return Named(names);
    }
    const std::string function = absl::AsciiStrToLower(word);
    if (function != "cat" && function != "stack" && function != "full")
      return BadInput(UnknownName("function", word, {"cat", "stack", "full"}));
    SAMESEED_ASSIGN_OR_RETURN(
        MovedTensor made,
        At(function, function == "full" ? Full() : Joined(function == "stack", depth)));
    if (!Take(")")) return Expected("\",\" or \")\"");
    return Items{std::move(made)};
  }

  absl::StatusOr<Items> Named(const NamePattern& names) {
    SAMESEED_RETURN_IF_ERROR(budget_.Spend(names.size() - 1));
    Items items;
    for (uint64_t i = 0; i < names.size(); ++i) {
      const auto [number, fresh] = numbers_.emplace(names[i], inputs.size());
      if (fresh) {
        SAMESEED_ASSIGN_OR_RETURN(std::shared_ptr<const Plan> plan, find_(number->first));
        inputs.push_back(std::move(plan));
        named.emplace_back(*number);
      }
      items.push_back(MovedTensor::Of(number->second, inputs[number->second]->shape()));
    }
    return items;
  }

  absl::StatusOr<MovedTensor> Full() {
    SAMESEED_RETURN_IF_ERROR(budget_.Spend(4));
    SAMESEED_ASSIGN_OR_RETURN(const Number value,
                              At("the value", ParseArithmetic(TakeUntil(",)"))));
    Take(",");
    SAMESEED_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, IntegersOf(TakeUntil(")")));
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
      return BadInput("a size is negative");
    SAMESEED_ASSIGN_OR_RETURN(
        Plan plan, Plan::Make({"", {sizes.begin(), sizes.end()}, init::Constant{value}}));
    inputs.push_back(std::make_shared<Plan>(std::move(plan)));
    return MovedTensor::Of(inputs.size() - 1, inputs.back()->shape());
  }

  absl::StatusOr<MovedTensor> Joined(bool stacked, int depth) {
    const absl::StatusOr<int64_t> axis = ParseInteger(TakeUntil(",)"));
    if (!axis.ok()) return BadInput("the axis comes first, and is a whole number");
    Items all;
    while (Take(",") && !Sees(")")) {
      SAMESEED_ASSIGN_OR_RETURN(Items items, Chain(depth + 1));
      std::ranges::move(items, std::back_inserter(all));
      SAMESEED_RETURN_IF_ERROR(CheckPatchCount(all.size()));
    }
    return stacked ? MovedTensor::Stack(*axis, std::move(all), budget_)
                   : MovedTensor::Cat(*axis, all, budget_);
  }

  absl::string_view rest_;
  Arrangement::Find find_;
  Budget& budget_;
  absl::flat_hash_map<std::string, uint32_t> numbers_;
};

// Follows each input's maps back through that input's own patches, to its sources.
absl::StatusOr<Values> ValuesOf(const Shape& shape,
                                const std::vector<std::shared_ptr<const Plan>>& inputs,
                                const std::vector<std::vector<IndexMap>>& maps, Budget& budget) {
  Values::Sources sources;
  std::vector<Patch> patches;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Values& values = inputs[i]->values();
    absl::flat_hash_map<uint32_t, uint32_t> positions;  // Of the input's sources that are read.
    for (const IndexMap& map : maps[i]) {
      SAMESEED_ASSIGN_OR_RETURN(auto through, Through(values, map, budget));
      for (Patch& patch : through) {
        const auto [position, fresh] = positions.emplace(patch.source, sources.size());
        if (fresh) sources.push_back(values.sources()[patch.source]);
        patches.push_back({std::move(patch.map), position->second});
      }
      SAMESEED_RETURN_IF_ERROR(CheckPatchCount(patches.size()));
    }
  }
  SAMESEED_RETURN_IF_ERROR(budget.Keep(patches.size()));
  return Values(shape, std::move(sources), std::move(patches));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Arrangement>> Arrangement::Parse(std::string expression,
                                                                      Find find, Budget& budget) {
  const uint64_t before = budget.spent();
  SAMESEED_RETURN_IF_ERROR(budget.Spend(expression.size() / 128));
  Parser parser(expression, find, budget);
  SAMESEED_ASSIGN_OR_RETURN(MovedTensor tensor, parser.Whole());
  std::vector<std::vector<IndexMap>> maps(parser.inputs.size());
  for (Patch& patch : tensor.patches) maps[patch.source].push_back(std::move(patch.map));
  SAMESEED_ASSIGN_OR_RETURN(Values values, ValuesOf(tensor.shape, parser.inputs, maps, budget));
  Arrangement made = {std::move(expression), {}, std::move(values), budget.spent() - before};
  made.size_bound = made.expression.size();
  for (auto& [name, number] : parser.named) {
    made.size_bound += name.size() + parser.inputs[number]->size_bound();
    made.operands.push_back({std::move(name), parser.inputs[number], std::move(maps[number])});
    made.pieces += parser.inputs[number]->pieces();
  }
  return std::make_shared<const Arrangement>(std::move(made));
}

absl::StatusOr<std::string> WithIndices(absl::string_view expression, Indices indices) {
  std::string text;
  while (true) {
    absl::StrAppend(&text, TakeFirst(expression, expression.find_first_of("{\"")));
    if (expression.empty()) return text;
    if (absl::string_view after = expression; expression[0] == '"') {
      SAMESEED_RETURN_IF_ERROR(TakeQuoted(after).status());
      absl::StrAppend(&text, TakeFirst(expression, expression.size() - after.size()));
      continue;
    }
    const size_t close = expression.find('}');
    if (close == absl::string_view::npos)
      return BadInput("the brace at ", Excerpt(expression), " is not closed");
    const absl::string_view braces = TakeFirst(expression, close + 1);
    std::vector<int64_t> ends;
    for (const absl::string_view end :
         absl::StrSplit(braces.substr(1, close - 1), absl::MaxSplits("..", 1))) {
      SAMESEED_ASSIGN_OR_RETURN(ends.emplace_back(),
                                At(Excerpt(braces), ParseInteger(end, &indices)));
    }
    text +=
        ends.size() == 1 ? absl::StrCat(ends[0]) : absl::StrCat("{", ends[0], "..", ends[1], "}");
  }
}

std::optional<std::string> LoneName(absl::string_view expression) {
  expression = absl::StripAsciiWhitespace(expression);
  const absl::StatusOr<std::string> name = absl::StartsWith(expression, "\"")
                                               ? TakeQuoted(expression)
                                               : std::string(TakeWord(expression));
  return name.ok() && expression.empty() ? std::optional(*name) : std::nullopt;
}

const Arrangement* AmaxOf(const Plan& plan) {
  const auto* arranged = std::get_if<init::Arranged>(&plan.spec().init);
  return arranged != nullptr && plan.encoding().has_global_scale() ? arranged->amax_of.get()
                                                                   : nullptr;
}

std::vector<const Arrangement::Operand*> SourcesOf(const Plan& plan) {
  std::vector<const Arrangement::Operand*> sources;
  absl::flat_hash_set<absl::string_view> names;
  for (const Arrangement* arrangement : {ArrangementOf(plan), AmaxOf(plan)}) {
    if (arrangement == nullptr) continue;
    for (const Arrangement::Operand& operand : arrangement->operands) {
      if (names.insert(operand.name).second) sources.push_back(&operand);
    }
  }
  return sources;
}

const Arrangement* ArrangementOf(const Plan& plan) {
  const auto* arranged = std::get_if<init::Arranged>(&plan.spec().init);
  return arranged != nullptr ? arranged->arrangement.get() : nullptr;
}

}  // namespace sameseed
