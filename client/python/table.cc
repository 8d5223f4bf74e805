// A model's table of stored tensors, the check against it, and verdicts.
#include "client/python/library.h"

namespace sameseed::python {
namespace {

using nb::literals::operator""_a;

template <typename List>
nb::tuple AsTuple(const List& list) {
  return nb::tuple(nb::cast(list));
}

nb::dict Rows(const WeightsHandle& weights) {
  const nb::object row_type = nb::module_::import_("sameseed._table").attr("Row");
  const Selection& selection = weights->selection();
  nb::dict rows;
  for (const Selection::Row& row : selection.Rows()) {
    const Task& task = selection.tasks[row.task];
    rows[nb::cast(row.name)] = row_type(
        "plan"_a = Handle<const Plan>{task.plan}, "part"_a = static_cast<int>(task.part),
        "shape"_a = NumbersOf(task.region.shape), "crc64"_a = selection.Recorded(row.task));
  }
  return rows;
}

nb::dict Computed(const WeightsHandle& weights) {
  const nb::object buffer_type = nb::module_::import_("sameseed._table").attr("Computed");
  nb::dict buffers;
  for (const Model::Computed* buffer : weights->selection().computed) {
    buffers[nb::cast(buffer->name)] =
        buffer_type("shape"_a = NumbersOf(buffer->shape), "dtype"_a = std::string(buffer->dtype),
                    "manifest_name"_a = buffer->manifest_name);
  }
  return buffers;
}

nb::dict Targets(const WeightsHandle& weights) {
  nb::dict targets;
  for (const Model::Tensor& tensor : weights->model().tensors)
    targets[nb::cast(tensor.name)] = tensor.plan->name();
  return targets;
}

WeightsHandle HeldAs(const WeightsHandle& weights, const nb::dict& given) {
  absl::flat_hash_map<std::string, Dtype> dtypes;
  for (const auto& [name, dtype] : given)
    dtypes[nb::cast<std::string>(name)] = Check(ParseDtype(nb::cast<std::string>(dtype)));
  return {Check(weights->HeldAs(dtypes))};
}

nb::object CompareHeld(
    const WeightsHandle& weights, const Numbers& crcs,
    const std::vector<std::tuple<std::string, Task, uint64_t, std::string>>& held) {
  const Inventory expected =
      Inventory::Of(weights->selection(), [&](size_t i) { return crcs.at(i); });
  Inventory actual;
  for (const auto& [name, task, crc64, problem] : held) {
    actual.entries[name] = {
        .dtype = task.region.dtype, .shape = task.region.shape, .crc64 = crc64, .problem = problem};
  }
  return ResultOf({.expected = weights->label(),
                   .actual = "the model",
                   .comparison = Compare(expected, actual, Equality::kBytes),
                   .digest = expected.digest});
}

}  // namespace

nb::object ResultOf(const Verdict& verdict) {
  const nb::module_ results = nb::module_::import_("sameseed.results");
  const std::vector<Difference>& all = verdict.comparison.differences;
  const nb::list differences = ListOf(all.size(), [&](size_t i) {
    nb::dict fields;
    for (const FieldChange& change : all[i].fields)
      fields[change.field.c_str()] = std::pair(change.expected, change.actual);
    nb::object elements = nb::none();
    if (const std::optional<ElementChanges>& changes = all[i].elements) {
      elements = results.attr("ElementChanges")(
          "differing"_a = changes->count, "total"_a = changes->total,
          "at"_a = AsTuple(NumbersOf(changes->coordinates)), "expected"_a = changes->expected,
          "actual"_a = changes->actual);
    }
    return results.attr("Difference")(
        "name"_a = all[i].name, "kind"_a = std::string(Name(all[i].kind)), "fields"_a = fields,
        "elements"_a = elements, "cause"_a = all[i].cause);
  });
  std::string report = verdict.ToString();
  report.pop_back();
  return results.attr("Verdict")(
      "digest"_a = verdict.digest, "matching"_a = verdict.comparison.matching,
      "differences"_a = nb::tuple(differences), "problems"_a = AsTuple(verdict.problems),
      "report"_a = report, "unchecked"_a = AsTuple(verdict.unchecked));
}

void BindTable(nb::class_<WeightsHandle>& weights_class) {
  weights_class.def("rows", Rows)
      .def("computed", Computed)
      .def("targets", Targets)
      .def("held_as", HeldAs)
      .def("compare", CompareHeld)
      .def("digest", [](const WeightsHandle& weights, const Numbers& crcs) {
        return Digest(weights->selection(), [&](size_t i) { return crcs.at(i); });
      });
}

}  // namespace sameseed::python
