// Plans and tasks.
#include "client/python/bindings.h"
#include "core/base/status.h"
#include "core/spec/expression.h"
#include "core/spec/spec_builder.h"

namespace sameseed::python {
namespace {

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

// The fields of a sameseed.v1.TensorSpec.
nb::dict MessageOf(const PlanHandle& plan) {
  const TensorSpec& spec = plan->spec();
  nb::dict init;
  init["expression"] = FormatResolved(spec.init);
  nb::dict message;
  message["name"] = spec.name;
  message["shape"] = NumbersOf(spec.shape);
  message["init"] = init;
  message["seed"] = spec.sequence.seed;
  message["stream"] = spec.sequence.stream;
  message["offset"] = spec.sequence.offset;
  message["dtype"] = static_cast<int>(spec.dtype);
  message["scaling"] = static_cast<int>(spec.scaling);
  message["then"] =
      ListOf(spec.steps.size(), [&](size_t i) { return FormatStep(spec.steps.begin()[i]); });
  message["zero_rows"] = Numbers(spec.zero_rows.begin(), spec.zero_rows.end());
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
      .def("message", MessageOf)
      .def("with_dtype",
           [](const PlanHandle& p, const std::string& name) {
             const Dtype dtype = Check(At(Label(p->name()), ParseDtype(name)));
             if (dtype == p->encoding().dtype) return p;
             return Share(p->name(), p->Encoded(p->encoding().WithDtype(dtype)));
           })
      .def("box",
           [](const PlanHandle& p, const std::string& slice) {
             return BoxOf(
                 Check(At("slice", Check(At("slice", SlicePattern::Parse(slice))).Of(p->shape()))));
           })
      .def("tasks", [](const PlanHandle& p, const Box& box) {
        Check(At(Label(p->name()), CheckSlice(SliceOf(box), p->shape())));
        std::vector<Task> tasks;
        AppendTasks(p.shared, SliceOf(box), true, tasks);
        return tasks;
      });

  nb::class_<Task>(m, "Task")
      .def_prop_ro("plan", [](const Task& t) { return PlanHandle{t.plan}; })
      .def_prop_ro("plan_box", [](const Task& t) { return BoxOf(t.slice); })
      .def_ro("carries_share", &Task::carries_share)
      .def_prop_ro("is_scales", [](const Task& t) { return t.part == Part::kScales; })
      .def_prop_ro("name", [](const Task& t) { return t.name; })
      .def_prop_ro("dtype", [](const Task& t) { return std::string(Info(t.region.dtype).name); })
      .def_prop_ro("shape", [](const Task& t) { return NumbersOf(t.region.shape); })
      .def_prop_ro("box", [](const Task& t) { return BoxOf(t.region.slice); })
      .def_prop_ro("needs_preparing", &Task::needs_preparing)
      .def_prop_ro("why_not_on_gpu", WhyNotOnGpu)
      .def_prop_ro("nbytes", &Task::bytes);
}

}  // namespace sameseed::python
