// The names and arguments of initializers, to and from text.
#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/arrangement.h"
#include "core/spec/initializer.h"
#include "core/syntax/expression.h"

namespace sameseed {
namespace {

using init::Family;
using init::FanMode;

// Hands out a call's arguments as Python would bind them. Parameters must be asked for in their
// positional order. The first error is kept, and Finish reports it.
class Binder {
 public:
  explicit Binder(Call call) : call_(std::move(call)) {}

  std::optional<double> Real(absl::string_view name, absl::string_view alias = "") {
    const Argument* argument = Find(name, alias, Argument::kNumber);
    return argument == nullptr ? std::nullopt : std::optional(argument->numbers[0].real);
  }

  uint64_t Groups() {
    const Argument* argument = Find("groups", "", Argument::kNumber);
    return argument == nullptr ? 1 : Integer("groups", argument->numbers[0], 1);
  }

  std::string Word(absl::string_view name, absl::string_view otherwise) {
    const Argument* argument = Find(name, "", Argument::kWord);
    return argument == nullptr ? std::string(otherwise) : argument->word;
  }

  // The position of the word among `choices`, counting from 1.
  size_t Choice(absl::string_view name, const std::vector<absl::string_view>& choices,
                absl::string_view otherwise) {
    const std::string word = Word(name, otherwise);
    const auto found = std::find(choices.begin(), choices.end(), word);
    if (found == choices.end()) status_.Update(BadInput(UnknownName(name, word, choices)));
    return found - choices.begin() + 1;
  }

  Argument Required(absl::string_view name, absl::string_view alias, Argument::Kind kind,
                    absl::string_view example) {
    if (Argument* argument = Find(name, alias, kind)) return std::move(*argument);
    missing_ = BadInput(name, " is missing; write it like ", example);
    return {.keyword = "", .kind = kind, .numbers = {Number()}, .nesting = {}, .word = ""};
  }

  init::Fans Fans() {
    init::Fans fans;
    fans.in_axis = Axes("in_axis");
    fans.out_axis = Axes("out_axis");
    fans.batch_axis = Axes("batch_axis").value_or(init::Fans::Axes());
    fans.groups = Groups();
    return fans;
  }

  // To PyTorch a lone argument is the mean or the lower bound; to JAX it is the scale.
  void RefuseLonePositional(absl::string_view second, absl::string_view alias = "") {
    const auto& arguments = call_.arguments;
    if (arguments.empty() || !arguments[0].keyword.empty() || arguments[0].numbers.empty()) return;
    for (size_t i = 1; i < arguments.size(); ++i) {
      const std::string& keyword = arguments[i].keyword;
      if (keyword.empty() || keyword == second || keyword == alias) return;
    }
    status_.Update(BadInput("frameworks disagree on what a lone argument means; did you mean ",
                            second, "=", FormatNumber(arguments[0].numbers[0]), "?"));
  }

  absl::Status Finish() {
    bool after_keyword = false;
    for (size_t i = 0; i < call_.arguments.size(); ++i) {
      const std::string& keyword = call_.arguments[i].keyword;
      if (keyword.empty() && after_keyword) {
        return BadInput("a positional argument follows a named one");
      }
      if (keyword.empty() && i >= positions_) {
        return BadInput("too many arguments; it takes ", Count(positions_, "argument"));
      }
      after_keyword = !keyword.empty();
      if (after_keyword && std::find(names_.begin(), names_.end(), keyword) == names_.end()) {
        return BadInput(UnknownName("argument", keyword, names_));
      }
    }
    return status_.ok() ? missing_ : status_;
  }

 private:
  Argument* Find(absl::string_view name, absl::string_view alias,
                 std::optional<Argument::Kind> kind) {
    names_.push_back(name);
    if (!alias.empty()) names_.push_back(alias);
    Argument* found = nullptr;
    for (size_t i = 0; i < call_.arguments.size(); ++i) {
      const std::string& keyword = call_.arguments[i].keyword;
      if (keyword.empty() ? i != positions_ : keyword != name && keyword != alias) continue;
      if (found != nullptr) status_.Update(BadInput(name, " is given twice"));
      found = &call_.arguments[i];
    }
    ++positions_;
    if (found == nullptr || (kind ? found->kind == *kind : found->kind != Argument::kWord)) {
      return found;
    }
    constexpr std::array<absl::string_view, 3> kKinds = {"a number", "a name", "a list"};
    status_.Update(BadInput(name, " must be ", kKinds[kind.value_or(Argument::kNumber)], ", not ",
                            found->word.empty() ? kKinds[found->kind] : Excerpt(found->word)));
    return nullptr;
  }

  int64_t Integer(absl::string_view name, const Number& number, int64_t least) {
    const std::optional<__int128> whole = number.Whole();
    if (whole && *whole >= least && *whole <= INT64_MAX) return static_cast<int64_t>(*whole);
    status_.Update(BadInput(name, " must be a whole number", least == 1 ? " of 1 or more" : "",
                            ", not ", FormatNumber(number)));
    return 1;
  }

  std::optional<init::Fans::Axes> Axes(absl::string_view name) {
    const Argument* argument = Find(name, "", std::nullopt);
    if (argument == nullptr) return std::nullopt;
    init::Fans::Axes axes;
    for (const Number& number : argument->numbers) axes.push_back(Integer(name, number, INT64_MIN));
    return axes;
  }

  Call call_;
  size_t positions_ = 0;
  std::vector<absl::string_view> names_;
  absl::Status status_;
  absl::Status missing_;
};

// Braced initializers run left to right, which gives the parameters below their order.

Initializer BindUniform(Binder& b) {
  b.RefuseLonePositional("high", "b");
  return init::Uniform{b.Real("low", "a").value_or(0), b.Real("high", "b").value_or(1)};
}

Initializer BindNormal(Binder& b) {
  b.RefuseLonePositional("std");
  return init::Normal{b.Real("mean").value_or(0), b.Real("std").value_or(1)};
}

Initializer BindTruncatedNormal(Binder& b) {
  const auto [mean, std] = std::get<init::Normal>(BindNormal(b));
  return init::TruncatedNormal{mean, std, b.Real("low", "a"), b.Real("high", "b")};
}

Initializer BindTorchTruncNormal(Binder& b) {
  auto normal = std::get<init::TruncatedNormal>(BindTruncatedNormal(b));
  normal.low = normal.low.value_or(-2);
  normal.high = normal.high.value_or(2);
  return normal;
}

template <int kValue>
Initializer BindFixed(Binder& /*b*/) {
  return init::Constant{Number::Integer(kValue)};
}

Initializer BindConstant(Binder& b) {
  return init::Constant{b.Required("value", "val", Argument::kNumber, "constant(0.5)").numbers[0]};
}

Initializer BindLiteral(Binder& b) {
  Argument list = b.Required("values", "", Argument::kList, "literal([0.5, 0.25])");
  return init::Literal{std::make_shared<std::vector<Number>>(std::move(list.numbers)),
                       list.nesting};
}

FanMode BindMode(Binder& b) {
  return static_cast<FanMode>(
      b.Choice("mode", {"fan_in", "fan_out", "fan_avg", "fan_geo_avg"}, "fan_in"));
}

template <Family kFamily>
Initializer BindXavier(Binder& b) {
  return init::Xavier{kFamily, b.Real("gain").value_or(1), b.Fans()};
}

template <Family kFamily>
Initializer BindKaiming(Binder& b) {
  return init::Kaiming{kFamily, b.Real("a").value_or(0), BindMode(b),
                       b.Word("nonlinearity", "leaky_relu"), b.Fans()};
}

Initializer BindVarianceScaling(Binder& b) {
  const double scale = b.Real("scale").value_or(1);
  const FanMode mode = BindMode(b);
  const size_t choice =
      b.Choice("distribution", {"uniform", "normal", "truncated_normal", "untruncated_normal"},
               "truncated_normal");
  const Family family = choice <= 3 ? static_cast<Family>(choice) : Family::kNormal;
  return init::VarianceScaling{scale, mode, family, b.Fans()};
}

template <int kScale, FanMode kMode, Family kFamily>
Initializer BindPreset(Binder& b) {
  return init::VarianceScaling{kScale, kMode, kFamily, b.Fans()};
}

struct Entry {
  absl::string_view name;
  Initializer (*bind)(Binder&);
};

constexpr std::array<Entry, 23> kInitializers = {{
    {"bits", [](Binder&) -> Initializer { return init::Bits{}; }},
    {"uniform", BindUniform},
    {"normal", BindNormal},
    {"truncated_normal", BindTruncatedNormal},
    {"trunc_normal", BindTorchTruncNormal},
    {"zeros", BindFixed<0>},
    {"ones", BindFixed<1>},
    {"constant", BindConstant},
    {"literal", BindLiteral},
    {"eye", [](Binder&) -> Initializer { return init::Eye{}; }},
    {"dirac", [](Binder& b) -> Initializer { return init::Dirac{b.Groups()}; }},
    {"orthogonal",
     [](Binder& b) -> Initializer { return init::Orthogonal{b.Real("gain").value_or(1)}; }},
    {"xavier_uniform", BindXavier<Family::kUniform>},
    {"xavier_normal", BindXavier<Family::kNormal>},
    {"kaiming_uniform", BindKaiming<Family::kUniform>},
    {"kaiming_normal", BindKaiming<Family::kNormal>},
    {"variance_scaling", BindVarianceScaling},
    {"lecun_uniform", BindPreset<1, FanMode::kFanIn, Family::kUniform>},
    {"lecun_normal", BindPreset<1, FanMode::kFanIn, Family::kTruncatedNormal>},
    {"he_uniform", BindPreset<2, FanMode::kFanIn, Family::kUniform>},
    {"he_normal", BindPreset<2, FanMode::kFanIn, Family::kTruncatedNormal>},
    {"glorot_uniform", BindPreset<1, FanMode::kFanAvg, Family::kUniform>},
    {"glorot_normal", BindPreset<1, FanMode::kFanAvg, Family::kTruncatedNormal>},
}};

}  // namespace

std::vector<absl::string_view> InitializerNames() {
  std::vector<absl::string_view> names;
  names.reserve(kInitializers.size());
  for (const Entry& entry : kInitializers) names.push_back(entry.name);
  return names;
}

absl::StatusOr<Initializer> ParseInitializer(absl::string_view text, Indices* indices) {
  SAMESEED_ASSIGN_OR_RETURN(Call call, ParseCall(text, indices));
  for (const Entry& entry : kInitializers) {
    if (entry.name != call.name) continue;
    Binder binder(std::move(call));
    Initializer initializer = entry.bind(binder);
    SAMESEED_RETURN_IF_ERROR(At(entry.name, binder.Finish()));
    return initializer;
  }
  return BadInput(UnknownName("initializer", call.name, InitializerNames()));
}

std::string FormatResolved(const Initializer& initializer) {
  const auto moments = [](double mean, double std) {
    return absl::StrCat("mean=", FormatReal(mean), ", std=", FormatReal(std));
  };
  const auto bounds = [](double low, double high) {
    return absl::StrCat("low=", FormatReal(low), ", high=", FormatReal(high));
  };
  return std::visit(
      Overloaded{
          [](const init::Bits&) -> std::string { return "bits"; },
          [&](const init::Uniform& u) { return "uniform(" + bounds(u.low, u.high) + ")"; },
          [&](const init::Normal& n) { return "normal(" + moments(n.mean, n.std) + ")"; },
          [&](const init::TruncatedNormal& t) {
            return absl::StrCat("truncated_normal(", moments(t.mean, t.std), ", ",
                                bounds(t.low.value_or(0), t.high.value_or(0)), ")");
          },
          [](const init::Constant& c) -> std::string {
            const std::string value = FormatNumber(c.value);
            return value == "0" ? "zeros" : value == "1" ? "ones" : "constant(" + value + ")";
          },
          [](const init::Literal& l) {
            const auto append = [](std::string* out, const Number& n) { *out += FormatNumber(n); };
            return "literal([" + absl::StrJoin(*l.values, ", ", append) + "])";
          },
          [](const init::Eye&) -> std::string { return "eye"; },
          [](const init::Dirac& d) { return absl::StrCat("dirac(groups=", d.groups, ")"); },
          [](const init::Orthogonal& o) { return "orthogonal(gain=" + FormatReal(o.gain) + ")"; },
          [](const init::Norm&) -> std::string { return "norm"; },
          [](const init::Arranged& a) { return a.arrangement->expression; },
          [](const auto&) -> std::string { return "unresolved"; },
      },
      initializer);
}

}  // namespace sameseed
