// sameseed._core: its entry point, and the functions that stand alone.
#include "client/python/bindings.h"
#include "core/base/text.h"
#include "core/check/tiling.h"
#include "core/spec/digest.h"

namespace sameseed::python {
namespace {

void BindFunctions(nb::module_& m) {
  m.attr("version") = std::string(Version());
  m.attr("format") = format::kVersion;
  m.def("default_threads", DefaultThreads);
  m.def("dtypes", [] {
    std::vector<std::pair<std::string, std::string>> all;
    for (const DtypeInfo& info : AllDtypes()) all.emplace_back(info.name, info.long_name);
    return all;
  });
  m.def("buffer_dtype",
        [](const std::string& text) { return std::string(Check(ParseBufferDtype(text))); });
  m.def("matching", [](const std::vector<std::string>& globs, std::vector<std::string> names) {
    const NameFilter only = Check(NameFilter::Parse(globs));
    std::erase_if(names, [&](const std::string& name) { return !only.Matches(name); });
    return names;
  });
  m.def("quote", [](const std::string& text) { return Quote(text); });
  m.def("crc64", [](const nb::bytes& bytes) { return Crc64({bytes.c_str(), bytes.size()}); });
  m.def("digest", [](const std::vector<std::tuple<std::string, std::string, Numbers, uint64_t>>&
                         tensors) {
    std::vector<DigestEntry> entries;
    entries.reserve(tensors.size());
    for (const auto& [name, dtype, shape, crc64] : tensors) {
      entries.push_back({name, Check(ParseDtype(dtype)), Shape(shape.begin(), shape.end()), crc64});
    }
    return Digest(std::move(entries));
  });
  m.def("assemble",
        [](const Numbers& shape, const std::vector<std::tuple<uint64_t, Box, uint64_t>>& held) {
          std::vector<Holding> holdings;
          holdings.reserve(held.size());
          for (const auto& [rank, box, share] : held)
            holdings.push_back({rank, SliceOf(box), share});
          const Assembly assembly =
              Check(Assemble(Shape(shape.begin(), shape.end()), std::move(holdings),
                             [](uint64_t rank) { return absl::StrCat("rank ", rank); }));
          return std::pair(assembly.crc64, assembly.problem);
        });
}

// A child that was forked while another thread was setting up a static would wait for it for ever.
// So they are all set up now, under the GIL. If this fails, so will the first real use.
void SetUpStatics() {
  DefaultThreads();
  Engine::Create({.device = DeviceChoice::kCpu, .threads = 1, .warn = [](const std::string&) {}})
      .IgnoreError();
}

}  // namespace
}  // namespace sameseed::python

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param)
  using namespace sameseed::python;
  nb::set_leak_warnings(false);  // Frameworks often keep objects alive past the interpreter's end.
  BindPlans(m);
  BindIndexMaps(m);
  BindEngine(m);
  BindLibrary(m);
  BindAudit(m);
  BindClient(m);
  BindFunctions(m);
  SetUpStatics();
}
