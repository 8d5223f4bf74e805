// Plans and tasks.
#include "client/python/bindings.h"
#include "core/base/status.h"
#include "core/plan/arrangement.h"
#include "core/spec/spec_builder.h"
#include "proto/request_writer.h"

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
      .def_prop_ro("seed", [](const PlanHandle& p) { return p->spec().sequence.seed; })
      .def("fingerprint",
           [](const PlanHandle& p) { return Crc64(wire::SerializeWithoutDtype(*p)); })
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
      .def_prop_ro("part", [](const Task& t) { return static_cast<int>(t.part); })
      .def_prop_ro("name", [](const Task& t) { return t.name; })
      .def_prop_ro("dtype", [](const Task& t) { return std::string(Info(t.region.dtype).name); })
      .def_prop_ro("shape", [](const Task& t) { return NumbersOf(t.region.shape); })
      .def_prop_ro("box", [](const Task& t) { return BoxOf(t.region.slice); })
      .def("covering",
           [](const Task& t, const Box& box) {
             const Slice slice = t.encoding().ValuesBehind(t.part, t.plan->shape(), SliceOf(box));
             Check(At(Label(t.name), CheckSlice(slice, *t.plan)));
             return TaskOf(t.plan, slice, t.part);
           })
      .def_prop_ro("needs_preparing", &Task::needs_preparing)
      .def_prop_ro("why_not_on_gpu", WhyNotOnGpu)
      .def_prop_ro("nbytes", &Task::bytes);
}

}  // namespace sameseed::python
