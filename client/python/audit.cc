// core/check: auditing memory.
#include "core/check/audit.h"

#include <cstring>

#include "client/python/library.h"

namespace sameseed::python {
namespace {

// A survey as plain values, which ranks can send each other. The bytes are arrays of structs.
using Packed = std::tuple<std::string, std::string, std::string, Numbers, Box, uint64_t,
                          std::vector<uint32_t>, nb::bytes, nb::bytes>;

template <typename T>
nb::bytes BytesFrom(const std::vector<T>& items) {
  return nb::bytes(items.data(), items.size() * sizeof(T));
}

template <typename T>
std::vector<T> ItemsFrom(const nb::bytes& bytes) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::vector<T> items(bytes.size() / sizeof(T));
  if (!items.empty()) std::memcpy(items.data(), bytes.c_str(), items.size() * sizeof(T));
  return items;
}

Region RegionOf(const std::string& dtype, const Numbers& sizes, const Box& box) {
  const Shape shape(sizes.begin(), sizes.end());
  Check(CheckShape(shape));
  Region region = Region::All(Check(ParseDtype(dtype)), shape);
  region.slice = region.owned = SliceOf(box);
  Check(CheckSlice(region.slice, shape));
  return region;
}

Packed Pack(const Survey& survey) {
  std::vector<uint32_t> sources;
  std::vector<Tally> tallies;
  for (const auto& [source, tally] : survey.tallies) {
    sources.push_back(source);
    tallies.push_back(tally);
  }
  const Region& region = survey.region;
  return {survey.name,
          survey.holder,
          std::string(Info(region.dtype).name),
          NumbersOf(region.shape),
          BoxOf(region.slice),
          survey.checksum,
          sources,
          BytesFrom(tallies),
          BytesFrom(survey.marks)};
}

Survey Unpack(const Packed& packed) {
  const auto& [name, holder, dtype, shape, box, checksum, sources, tallies, marks] = packed;
  Survey survey = {name, holder, RegionOf(dtype, shape, box), checksum, {}, ItemsFrom<Mark>(marks)};
  const std::vector<Tally> items = ItemsFrom<Tally>(tallies);
  for (size_t i = 0; i < sources.size(); ++i) survey.tallies[sources[i]] = items.at(i);
  return survey;
}

Packed Look(const Handle<Surveyor>& surveyor, const Place& place, const std::string& name,
            const std::string& holder, const std::string& dtype, const Numbers& shape,
            const Box& box, uintptr_t address) {
  const Region region = RegionOf(dtype, shape, box);
  const auto read = [&](Range local, uint8_t* out) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only the number.
    const auto* memory = reinterpret_cast<const uint8_t*>(address);
    std::memcpy(out, memory + BytesOf(region.dtype, local.begin),
                BytesOf(region.dtype, local.size()));
    return absl::OkStatus();
  };
  return Pack(RunAt(place, Work::kLongInCallersMemory, [&](const Context& context) {
    return surveyor->Look(name, holder, region, read, context);
  }));
}

nb::object Judge(const Handle<Surveyor>& surveyor, const Place& place,
                 const std::vector<Packed>& packed) {
  std::vector<Survey> surveys(packed.size());
  std::ranges::transform(packed, surveys.begin(), Unpack);
  return ResultOf(RunAt(place, Work::kLongInCallersMemory, [&](const Context& context) {
    return Audit(*surveyor, surveys, "the model", context);
  }));
}

}  // namespace

void BindAudit(nb::module_& m) {
  nb::class_<Handle<Surveyor>>(m, "Surveyor")
      .def_static("create",
                  [](const Handle<const Weights>& weights) {
                    return Handle<Surveyor>{std::make_shared<Surveyor>(weights.shared)};
                  })
      .def("look", Look)
      .def("judge", Judge);
  m.def("audit_files", [](const Handle<const Weights>& weights, const Place& place,
                          const std::vector<nb::bytes>& given) {
    std::vector<std::string> paths(given.size());
    std::ranges::transform(given, paths.begin(), StringOf);
    return ResultOf(RunAt(place, Work::kLong, [weights, paths](const Context& context) {
      return AuditFiles(weights.shared, paths, context);
    }));
  });
}

}  // namespace sameseed::python
