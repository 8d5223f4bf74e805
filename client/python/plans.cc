// Plans and tasks.
#include "client/python/bindings.h"
#include "core/base/status.h"
#include "core/plan/arrangement.h"
#include "core/spec/spec_builder.h"
#include "core/syntax/expression.h"

namespace sameseed::python {
namespace {

using nb::literals::operator""_a;
using PlanHandle = Handle<const Plan>;
using Fields = std::vector<std::pair<std::string, std::vector<std::string>>>;

PlanHandle Share(absl::string_view name, absl::StatusOr<Plan> plan) {
  return {std::make_shared<Plan>(Check(At(Label(name), std::move(plan))))};
}

PlanHandle NewPlan(const std::string& name, const Fields& fields) {
  SpecBuilder spec;
  for (const auto& [field, texts] : fields) {
    Check(At(field, spec.Set(field, std::vector<absl::string_view>(texts.begin(), texts.end()))));
  }
  return Share(name, spec.Build(name));
}

nb::list TextsOf(const SharedList<format::Program>& steps) {
  return ListOf(steps.size(), [&](size_t i) { return FormatStep(steps.begin()[i]); });
}

template <typename... Fields>
nb::dict Dict(Fields&&... fields) {
  return nb::borrow<nb::dict>(
      nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(std::forward<Fields>(fields)...));
}

nb::dict StagesOf(const TensorSpec& spec);

nb::dict MessageOf(const Initializer& initializer) {
  if (const auto* norm = std::get_if<init::Norm>(&initializer)) {
    return Dict("norm"_a = Dict("of"_a = StagesOf(*norm->of), "axes"_a = norm->axes));
  }
  if (std::holds_alternative<init::Arranged>(initializer)) return {};
  return Dict("expression"_a = FormatResolved(initializer));
}

nb::dict StagesOf(const TensorSpec& spec) {
  nb::dict message = Dict("shape"_a = NumbersOf(spec.shape), "init"_a = MessageOf(spec.init),
                          "then"_a = TextsOf(spec.steps),
                          "zero_rows"_a = Numbers(spec.zero_rows.begin(), spec.zero_rows.end()));
  message["parts"] = ListOf(spec.parts.size(), [&](size_t i) {
    const auto& [view, init, steps] = spec.parts.begin()[i];
    nb::dict part = Dict("start"_a = view.start, "shape"_a = NumbersOf(view.shape),
                         "strides"_a = NumbersOf(view.strides), "then"_a = TextsOf(steps));
    if (init) part["init"] = MessageOf(*init);
    return part;
  });
  if (spec.normalize != nullptr)
    message["normalize"] = Dict("axes"_a = spec.normalize->axes, "to"_a = spec.normalize->to);
  return message;
}

// The fields of a sameseed.v1.TensorSpec.
nb::dict MessageOf(const Plan& plan) {
  const TensorSpec& spec = plan.spec();
  nb::dict message = StagesOf(spec);
  if (const Arrangement* arrangement = ArrangementOf(plan)) {
    const std::vector<const Arrangement::Operand*> operands = SourcesOf(plan);
    const nb::list sources = ListOf(operands.size(), [&](size_t i) {
      return MessageOf(operands[i]->plan->Renamed(operands[i]->name));
    });
    message["init"] = Dict(
        "arranged"_a = Dict("expression"_a = arrangement->expression, "sources"_a = sources,
                            "amax_of"_a = AmaxOf(plan) != nullptr ? AmaxOf(plan)->expression : ""));
  }
  message["name"] = spec.name;
  message["seed"] = spec.sequence.seed;
  message["stream"] = spec.sequence.stream;
  message["offset"] = spec.sequence.offset;
  message["dtype"] = static_cast<int>(spec.dtype);
  message["scaling"] = static_cast<int>(spec.scaling);
  return message;
}

}  // namespace

void BindPlans(nb::module_& m) {
  nb::class_<PlanHandle>(m, "Plan")
      .def_static("create", NewPlan)
      .def_prop_ro("format", [](const PlanHandle& p) { return p->format(); })
      .def_prop_ro("name", [](const PlanHandle& p) { return p->name(); })
      .def_prop_ro("shape", [](const PlanHandle& p) { return NumbersOf(p->shape()); })
      .def_prop_ro("dtype",
                   [](const PlanHandle& p) { return std::string(Info(p->encoding().dtype).name); })
      .def_prop_ro("scaled", [](const PlanHandle& p) { return p->encoding().scaled(); })
      .def_prop_ro("operands",
                   [](const PlanHandle& p) {
                     nb::list plans;
                     if (const Arrangement* arrangement = ArrangementOf(*p)) {
                       for (const Arrangement::Operand& operand : arrangement->operands)
                         plans.append(PlanHandle{operand.plan});
                     }
                     return plans;
                   })
      .def_prop_ro("operand_maps",
                   [](const PlanHandle& p) {
                     std::vector<std::vector<IndexMap>> maps;
                     if (const Arrangement* arrangement = ArrangementOf(*p)) {
                       for (const Arrangement::Operand& operand : arrangement->operands)
                         maps.push_back(operand.maps);
                     }
                     return maps;
                   })
      .def("message", [](const PlanHandle& p) { return MessageOf(*p); })
      .def("renamed", [](const PlanHandle& p,
                         const std::string& name) { return Share(name, p->Renamed(name)); })
      .def("with_dtype",
           [](const PlanHandle& p, const std::string& name) {
             const Encoding held = p->EncodingHeldAs(Check(At(Label(p->name()), ParseDtype(name))));
             return held == p->encoding() ? p : Share(p->name(), p->Encoded(held));
           })
      .def("box",
           [](const PlanHandle& p, const std::string& slice) {
             return BoxOf(
                 Check(At("slice", Check(At("slice", SlicePattern::Parse(slice))).Of(p->shape()))));
           })
      .def("stored",
           [](const PlanHandle& p, const Box& box) {
             const Slice slice = p->encoding().Unpacked(SliceOf(box));
             Check(At(Label(p->name()), CheckSlice(slice, *p)));
             return TaskOf(p.shared, slice);
           })
      .def("tasks", [](const PlanHandle& p, const Box& box) {
        Check(At(Label(p->name()), CheckSlice(SliceOf(box), *p)));
        std::vector<Task> tasks;
        AppendTasks(p.shared, SliceOf(box), true, tasks);
        return tasks;
      });

  nb::class_<Task>(m, "Task")
      .def_prop_ro("plan", [](const Task& t) { return PlanHandle{t.plan}; })
      .def_prop_ro("plan_box", [](const Task& t) { return BoxOf(t.slice); })
      .def_ro("carries_share", &Task::carries_share)
      .def_prop_ro("part", [](const Task& t) { return static_cast<int>(t.part); })
      .def_prop_ro("name", [](const Task& t) { return t.name; })
      .def_prop_ro("dtype", [](const Task& t) { return std::string(Info(t.region.dtype).name); })
      .def_prop_ro("shape", [](const Task& t) { return NumbersOf(t.region.shape); })
      .def_prop_ro("box", [](const Task& t) { return BoxOf(t.region.slice); })
      .def_prop_ro("needs_preparing", &Task::needs_preparing)
      .def_prop_ro("why_not_on_gpu", WhyNotOnGpu)
      .def_prop_ro("nbytes", &Task::bytes);
}

}  // namespace sameseed::python
