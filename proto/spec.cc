#include "proto/spec.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/arrangement.h"
#include "core/spec/spec_builder.h"
#include "core/syntax/expression.h"

namespace sameseed::wire {
namespace {

using Message = v1::Initializer;

template <typename T>
std::optional<T> If(bool present, T value) {
  return present ? std::optional<T>(value) : std::nullopt;
}

init::Fans FansOf(const v1::Fans& message) {
  const auto axes = [](const v1::Fans::Axes& list) {
    return init::Fans::Axes(list.axes().begin(), list.axes().end());
  };
  return {If(message.has_in_axis(), axes(message.in_axis())),
          If(message.has_out_axis(), axes(message.out_axis())), axes(message.batch_axis()),
          message.has_groups() ? message.groups() : 1};
}

// Fills in the fields that Xavier, Kaiming and VarianceScaling have alike.
template <typename Scaled, typename ScaledMessage>
absl::StatusOr<Initializer> WithFans(Scaled scaled, const ScaledMessage& message) {
  if (!v1::Family_IsValid(message.family())) return BadInput("unknown family ", message.family());
  if (message.family() != 0) scaled.family = static_cast<init::Family>(message.family());
  if constexpr (requires { message.mode(); }) {
    if (!v1::FanMode_IsValid(message.mode())) return BadInput("unknown mode ", message.mode());
    if (message.mode() != 0) scaled.mode = static_cast<init::FanMode>(message.mode());
  }
  scaled.fans = FansOf(message.fans());
  return scaled;
}

absl::StatusOr<Initializer> LiteralOf(const Message::Literal& message) {
  if (!message.reals().empty() && !message.integers().empty()) {
    return BadInput("a literal has either reals or integers, not both");
  }
  auto values = std::make_shared<std::vector<Number>>();
  for (const double real : message.reals()) values->push_back(Number::Real(real));
  for (const int64_t integer : message.integers()) values->push_back(Number::Integer(integer));
  return init::Literal{std::move(values), {}};
}

absl::Status ReadStages(const v1::TensorSpec& message, SpecBuilder& spec);

absl::StatusOr<Initializer> NormOf(const Message::Norm& message) {
  const v1::TensorSpec& of = message.of();
  if (!of.name().empty() || of.has_seed() || of.has_stream() || of.offset() != 0 ||
      of.dtype() != 0 || of.scaling() != 0) {
    return BadInput("of: takes no name, seed, stream, offset, dtype or scaling");
  }
  SpecBuilder spec;
  SAMESEED_RETURN_IF_ERROR(At("of", ReadStages(of, spec)));
  SAMESEED_ASSIGN_OR_RETURN(TensorSpec draft, At("of", spec.Draft()));
  return init::Norm{std::make_shared<TensorSpec>(std::move(draft)),
                    {message.axes().begin(), message.axes().end()}};
}

absl::StatusOr<Initializer> InitializerOf(const Message& m) {
  switch (m.kind_case()) {
    case Message::kBits:
      return init::Bits{};
    case Message::kUniform:
      return init::Uniform{m.uniform().low(), m.uniform().has_high() ? m.uniform().high() : 1};
    case Message::kNormal:
      return init::Normal{m.normal().mean(), m.normal().has_std() ? m.normal().std() : 1};
    case Message::kTruncatedNormal: {
      const Message::TruncatedNormal& t = m.truncated_normal();
      return init::TruncatedNormal{t.mean(), t.has_std() ? t.std() : 1, If(t.has_low(), t.low()),
                                   If(t.has_high(), t.high())};
    }
    case Message::kConstant:
      return init::Constant{m.constant().has_real() ? Number::Real(m.constant().real())
                                                    : Number::Integer(m.constant().integer())};
    case Message::kLiteral:
      return LiteralOf(m.literal());
    case Message::kEye:
      return init::Eye{};
    case Message::kDirac:
      return init::Dirac{m.dirac().has_groups() ? m.dirac().groups() : 1};
    case Message::kOrthogonal:
      return init::Orthogonal{m.orthogonal().has_gain() ? m.orthogonal().gain() : 1};
    case Message::kXavier:
      return WithFans(init::Xavier{.gain = m.xavier().has_gain() ? m.xavier().gain() : 1},
                      m.xavier());
    case Message::kKaiming: {
      init::Kaiming kaiming = {.a = m.kaiming().a()};
      if (!m.kaiming().nonlinearity().empty()) kaiming.nonlinearity = m.kaiming().nonlinearity();
      return WithFans(kaiming, m.kaiming());
    }
    case Message::kVarianceScaling: {
      const Message::VarianceScaling& v = m.variance_scaling();
      return WithFans(init::VarianceScaling{.scale = v.has_scale() ? v.scale() : 1}, v);
    }
    case Message::kNorm:
      return At("norm", NormOf(m.norm()));
    case Message::kArranged:
      return BadInput("arranged: is only for the whole of a tensor that is requested");
    case Message::kExpression:
      return ParseInitializer(m.expression());
    case Message::KIND_NOT_SET:
      break;
  }
  return BadInput("is required");
}

template <typename WithSteps>
absl::Status ReadSteps(const WithSteps& message, SpecBuilder& spec) {
  return At("then", spec.Set("then", std::vector<absl::string_view>(message.then().begin(),
                                                                    message.then().end())));
}

absl::Status ReadPart(const v1::TensorPart& message, PartBuilder& part) {
  part.start = message.start();
  part.shape.emplace(message.shape().begin(), message.shape().end());
  part.strides.emplace(message.strides().begin(), message.strides().end());
  if (message.has_init()) {
    SAMESEED_ASSIGN_OR_RETURN(part.init, At("init", InitializerOf(message.init())));
  }
  SpecBuilder steps;
  SAMESEED_RETURN_IF_ERROR(ReadSteps(message, steps));
  part.steps = steps.steps;
  return absl::OkStatus();
}

absl::Status ReadStages(const v1::TensorSpec& message, SpecBuilder& spec) {
  spec.shape.emplace(message.shape().begin(), message.shape().end());
  if (!spec.init) {
    SAMESEED_ASSIGN_OR_RETURN(spec.init, At("init", InitializerOf(message.init())));
  }
  SAMESEED_RETURN_IF_ERROR(ReadSteps(message, spec));
  if (std::cmp_greater(message.parts_size(), kMaxParts))
    return BadInput("parts: is over the limit of ", kMaxParts, " parts");
  std::vector<PartBuilder> parts(message.parts_size());
  for (int i = 0; i < message.parts_size(); ++i) {
    SAMESEED_RETURN_IF_ERROR(
        At(absl::StrCat("parts: part ", i + 1), ReadPart(message.parts(i), parts[i])));
  }
  spec.parts = SharedList(std::move(parts));
  spec.zero_rows =
      SharedList(std::vector<uint64_t>(message.zero_rows().begin(), message.zero_rows().end()));
  if (message.has_normalize()) {
    const v1::Normalize& n = message.normalize();
    spec.normalize = std::make_shared<Normalize>(
        Normalize{{n.axes().begin(), n.axes().end()}, n.has_to() ? n.to() : 1});
  }
  return absl::OkStatus();
}

// A plan's values fit its dtype, so those of an integer dtype are whole and fit in 64 bits.
int64_t Exact(const Number& number) { return static_cast<int64_t>(number.Whole().value_or(0)); }

// Whether doubles would lose digits, which a layout that gives the values an integer dtype shows.
bool NeedIntegers(absl::Span<const Number> values) {
  const auto fits = [](const Number& value) { return value.Whole() == Exact(value); };
  const auto is_long = [](const Number& value) { return std::abs(value.real) >= 0x1p53; };
  return std::ranges::any_of(values, is_long) && std::ranges::all_of(values, fits);
}

void WriteStages(const TensorSpec& spec, bool integers, v1::TensorSpec& message);

void WriteInitializer(const Initializer& initializer, bool integers, Message& m) {
  std::visit(
      Overloaded{
          [&](const init::Bits&) { m.mutable_bits(); },
          [&](const init::Uniform& u) {
            m.mutable_uniform()->set_low(u.low);
            m.mutable_uniform()->set_high(u.high);
          },
          [&](const init::Normal& n) {
            m.mutable_normal()->set_mean(n.mean);
            m.mutable_normal()->set_std(n.std);
          },
          [&](const init::TruncatedNormal& t) {
            m.mutable_truncated_normal()->set_mean(t.mean);
            m.mutable_truncated_normal()->set_std(t.std);
            if (t.low) m.mutable_truncated_normal()->set_low(*t.low);
            if (t.high) m.mutable_truncated_normal()->set_high(*t.high);
          },
          [&](const init::Constant& c) {
            integers || NeedIntegers({c.value}) ? m.mutable_constant()->set_integer(Exact(c.value))
                                                : m.mutable_constant()->set_real(c.value.real);
          },
          [&](const init::Literal& l) {
            Message::Literal& list = *m.mutable_literal();
            const bool whole = integers || NeedIntegers(*l.values);
            for (const Number& value : *l.values) {
              whole ? list.add_integers(Exact(value)) : list.add_reals(value.real);
            }
          },
          [&](const init::Eye&) { m.mutable_eye(); },
          [&](const init::Dirac& d) { m.mutable_dirac()->set_groups(d.groups); },
          [&](const init::Orthogonal& o) { m.mutable_orthogonal()->set_gain(o.gain); },
          [&](const init::Norm& n) {
            WriteStages(*n.of, false, *m.mutable_norm()->mutable_of());
            m.mutable_norm()->mutable_axes()->Add(n.axes.begin(), n.axes.end());
          },
          [](const auto&) {},  // ToProto writes Arranged, and a plan has resolved the others.
      },
      initializer);
}

void WriteStages(const TensorSpec& spec, bool integers, v1::TensorSpec& message) {
  message.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  WriteInitializer(spec.init, integers, *message.mutable_init());
  for (const format::Program& step : spec.steps) message.add_then(FormatStep(step));
  for (const auto& [view, init, steps] : spec.parts) {
    v1::TensorPart& part = *message.add_parts();
    part.set_start(view.start);
    part.mutable_shape()->Add(view.shape.begin(), view.shape.end());
    part.mutable_strides()->Add(view.strides.begin(), view.strides.end());
    if (init) WriteInitializer(*init, integers, *part.mutable_init());
    for (const format::Program& step : steps) part.add_then(FormatStep(step));
  }
  message.mutable_zero_rows()->Add(spec.zero_rows.begin(), spec.zero_rows.end());
  if (spec.normalize != nullptr) {
    const Axes& axes = spec.normalize->axes;
    message.mutable_normalize()->mutable_axes()->Add(axes.begin(), axes.end());
    message.mutable_normalize()->set_to(spec.normalize->to);
  }
}

// `spec` may already have its initializer.
absl::StatusOr<Plan> PlanOf(const v1::TensorSpec& message, SpecBuilder spec, uint32_t format,
                            Budget& budget) {
  SAMESEED_RETURN_IF_ERROR(ReadStages(message, spec));
  if (!message.has_seed()) return BadInput("seed: is required; there is no default seed");
  spec.settings.seed = message.seed();
  spec.stream = If(message.has_stream(), message.stream());
  spec.offset = message.offset();
  SAMESEED_ASSIGN_OR_RETURN(spec.settings.dtype, At("dtype", FromProto(message.dtype())));
  SAMESEED_ASSIGN_OR_RETURN(spec.settings.scaling, At("scaling", FromProto(message.scaling())));
  return spec.Build(message.name(), {}, format, &budget);
}

absl::StatusOr<Initializer> ArrangedOf(const Message::Arranged& message, uint32_t format,
                                       Budget& budget) {
  absl::flat_hash_map<absl::string_view, std::shared_ptr<const Plan>> sources;
  for (const v1::TensorSpec& source : message.sources()) {
    SAMESEED_ASSIGN_OR_RETURN(Plan plan,
                              At(Label(source.name()), PlanOf(source, {}, format, budget)));
    if (!sources.emplace(source.name(), std::make_shared<Plan>(std::move(plan))).second) {
      return BadInput("two sources have the name ", Excerpt(source.name()));
    }
  }
  const auto find = [&](const std::string& name) -> absl::StatusOr<std::shared_ptr<const Plan>> {
    if (const auto found = sources.find(name); found != sources.end()) return found->second;
    return BadInput("no source has the name ", Excerpt(name));
  };
  init::Arranged arranged;
  SAMESEED_ASSIGN_OR_RETURN(arranged.arrangement,
                            Arrangement::Parse(message.expression(), find, budget));
  if (!message.amax_of().empty()) {
    SAMESEED_ASSIGN_OR_RETURN(arranged.amax_of,
                              At("amax_of", Arrangement::Parse(message.amax_of(), find, budget)));
  }
  return arranged;
}

}  // namespace

absl::StatusOr<Plan> FromProto(const v1::TensorSpec& message, uint32_t format, Budget& budget) {
  SpecBuilder spec;
  if (message.init().has_arranged()) {
    SAMESEED_ASSIGN_OR_RETURN(
        spec.init, At("init: arranged", ArrangedOf(message.init().arranged(), format, budget)));
  }
  return PlanOf(message, std::move(spec), format, budget);
}

absl::StatusOr<std::optional<Dtype>> FromProto(v1::Dtype dtype) {
  if (!v1::Dtype_IsValid(dtype)) return BadInput("unknown dtype ", dtype);
  return If(dtype != v1::DTYPE_UNSPECIFIED, static_cast<Dtype>(dtype));
}

absl::StatusOr<Scaling> FromProto(v1::Scaling scaling) {
  if (scaling == v1::SCALING_DELAYED) return ParseScaling("delayed");
  if (scaling == v1::SCALING_STATIC) return ParseScaling("static");
  if (!v1::Scaling_IsValid(scaling)) return BadInput("unknown scaling ", scaling);
  return static_cast<Scaling>(scaling);
}

void ToProto(const Plan& plan, v1::TensorSpec& message) {
  const TensorSpec& spec = plan.spec();
  message.set_name(spec.name);
  WriteStages(spec, plan.encoding().exact(), message);
  if (const Arrangement* arrangement = ArrangementOf(plan)) {
    Message::Arranged& arranged = *message.mutable_init()->mutable_arranged();
    arranged.set_expression(arrangement->expression);
    if (AmaxOf(plan) != nullptr) arranged.set_amax_of(AmaxOf(plan)->expression);
    for (const Arrangement::Operand* operand : SourcesOf(plan)) {
      v1::TensorSpec& source = *arranged.add_sources();
      ToProto(*operand->plan, source);
      source.set_name(operand->name);
    }
  }
  message.set_seed(spec.sequence.seed);
  message.set_stream(spec.sequence.stream);
  message.set_offset(spec.sequence.offset);
  message.set_dtype(static_cast<v1::Dtype>(spec.dtype));
  message.set_scaling(static_cast<v1::Scaling>(spec.scaling));
}

}  // namespace sameseed::wire
