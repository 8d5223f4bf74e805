// Strided maps, for tracing what init code does to parts of tensors.
#include "absl/hash/hash.h"
#include "client/python/bindings.h"
#include "core/index/index_map.h"

namespace sameseed::python {
namespace {

using Axes = std::vector<std::tuple<uint64_t, uint64_t, uint64_t>>;

void Construct(IndexMap* self, uint64_t source, uint64_t target, const Axes& axes) {
  new (self) IndexMap{source, target, {}};
  for (const auto& [size, from, to] : axes) self->axes.push_back({size, from, to});
  self->Simplify();
}

Axes AxesOf(const IndexMap& map) {
  Axes axes;
  for (const auto& [size, from, to] : map.axes) axes.emplace_back(size, from, to);
  return axes;
}

std::optional<std::pair<std::vector<IndexMap>, std::vector<IndexMap>>> Composed(
    const IndexMap& first, const IndexMap& second) {
  Composition out = {.keep_rest = true, .limit = 4 * kMaxParts};
  if (!Compose(first, second, out)) return std::nullopt;
  return std::pair(std::move(out.through), std::move(out.rest));
}

}  // namespace

void BindIndexMaps(nb::module_& m) {
  m.attr("max_parts") = kMaxParts;
  nb::class_<IndexMap>(m, "IndexMap")
      .def("__init__", Construct)
      .def_ro("source", &IndexMap::source)
      .def_ro("target", &IndexMap::target)
      .def_prop_ro("axes", AxesOf)
      .def_prop_ro("size", &IndexMap::size)
      .def_prop_ro("end", [](const IndexMap& map) { return map.TargetHull().end; })
      .def_prop_ro("is_nested", &IndexMap::IsNested)
      .def("inverse", &IndexMap::Inverse)
      .def("compose", Composed)
      .def("__eq__", &IndexMap::operator==, nb::is_operator())
      .def("__hash__",
           [](const IndexMap& map) { return absl::HashOf(map.source, map.target, AxesOf(map)); });
}

}  // namespace sameseed::python
