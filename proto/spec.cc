#include "proto/spec.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/arrangement.h"
#include "core/spec/spec_builder.h"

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

}  // namespace

// `spec` may already have its initializer.
absl::StatusOr<Plan> SpecPlanner::PlanOf(const v1::TensorSpec& message, SpecBuilder spec) {
  SAMESEED_RETURN_IF_ERROR(ReadStages(message, spec));
  if (!message.has_seed()) return BadInput("seed: is required; there is no default seed");
  spec.settings.seed = message.seed();
  spec.stream = If(message.has_stream(), message.stream());
  spec.offset = message.offset();
  SAMESEED_ASSIGN_OR_RETURN(spec.settings.dtype, At("dtype", FromProto(message.dtype())));
  SAMESEED_ASSIGN_OR_RETURN(spec.settings.scaling, At("scaling", FromProto(message.scaling())));
  return spec.Build(message.name(), {}, format_, &budget_);
}

absl::StatusOr<Initializer> SpecPlanner::ArrangedOf(const Message::Arranged& message) {
  absl::flat_hash_map<absl::string_view, std::shared_ptr<const Plan>> sources;
  for (const v1::TensorSpec& source : message.sources()) {
    std::shared_ptr<const Plan>& shared = sources_[source.SerializeAsString()];
    if (shared == nullptr) {
      SAMESEED_RETURN_IF_ERROR(Allowance::Charge(sizeof(Plan) + source.GetCachedSize()));
      SAMESEED_ASSIGN_OR_RETURN(Plan plan, At(Label(source.name()), PlanOf(source, {})));
      shared = std::make_shared<Plan>(std::move(plan));
    }
    if (!sources.emplace(source.name(), shared).second) {
      return BadInput("two sources have the name ", Excerpt(source.name()));
    }
  }
  const auto find = [&](const std::string& name) -> absl::StatusOr<std::shared_ptr<const Plan>> {
    if (const auto found = sources.find(name); found != sources.end()) return found->second;
    return BadInput("no source has the name ", Excerpt(name));
  };
  init::Arranged arranged;
  SAMESEED_ASSIGN_OR_RETURN(arranged.arrangement,
                            Arrangement::Parse(message.expression(), find, budget_));
  if (message.amax_of().empty()) return arranged;
  const auto is_the_same = [&](const Arrangement::Operand& operand) {
    return find(operand.name).value_or(nullptr) == operand.plan;
  };
  std::shared_ptr<const Arrangement>& shared = amaxes_[message.amax_of()];
  if (shared == nullptr || !std::ranges::all_of(shared->operands, is_the_same)) {
    SAMESEED_ASSIGN_OR_RETURN(shared,
                              At("amax_of", Arrangement::Parse(message.amax_of(), find, budget_)));
  }
  arranged.amax_of = shared;
  return arranged;
}

absl::StatusOr<Plan> SpecPlanner::PlanOf(const v1::TensorSpec& message) {
  SpecBuilder spec;
  if (message.init().has_arranged()) {
    SAMESEED_ASSIGN_OR_RETURN(spec.init,
                              At("init: arranged", ArrangedOf(message.init().arranged())));
  }
  return PlanOf(message, std::move(spec));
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

}  // namespace sameseed::wire
