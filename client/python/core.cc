// sameseed._core: the engine for Python. _core.pyi documents it. Numbers that users give arrive as
// text, so that they meet the same parsers, and the same errors, as flags and manifests.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include <chrono>
#include <thread>

#include "core/base/address.h"
#include "core/base/arithmetic.h"
#include "core/base/credentials.h"
#include "core/base/document_text.h"
#include "core/base/numbers.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/digest.h"
#include "core/engine/engine.h"
#include "core/engine/memory_sink.h"
#include "core/golden/inventory.h"
#include "core/golden/tiling.h"
#include "core/io/output_file.h"
#include "core/spec/expression.h"

namespace nb = nanobind;

namespace sameseed {
namespace {

using Text = std::optional<std::string>;
using Numbers = std::vector<uint64_t>;
using Addresses = std::vector<uintptr_t>;
using Pair = std::pair<uint64_t, uint64_t>;
using Box = std::vector<Pair>;

// Needs the GIL.
void Check(const absl::Status& status) {
  if (status.ok()) return;
  const nb::object type = absl::IsInvalidArgument(status)
                              ? nb::module_::import_("sameseed.errors").attr("InputError")
                          : absl::IsUnavailable(status) || absl::IsInternal(status)
                              ? nb::module_::import_("sameseed.errors").attr("DeviceError")
                              : nb::borrow(PyExc_OSError);
  PyErr_SetString(type.ptr(), std::string(status.message()).c_str());
  throw nb::python_error();
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Runs work(progress) without the GIL, taking it back now and then so that Ctrl-C is heard.
template <typename Work>
auto Unlocked(Work work) {
  using Clock = std::chrono::steady_clock;
  std::exception_ptr interruption;
  auto last_look = Clock::now();
  const Progress progress = [&, caller = std::this_thread::get_id()](uint64_t, uint64_t) {
    if (std::this_thread::get_id() != caller ||
        Clock::now() - last_look < std::chrono::milliseconds(100)) {
      return absl::OkStatus();
    }
    const nb::gil_scoped_acquire gil;
    last_look = Clock::now();
    if (PyErr_CheckSignals() == 0) return absl::OkStatus();
    interruption = std::make_exception_ptr(nb::python_error());
    return absl::CancelledError();
  };
  auto result = [&] {
    const nb::gil_scoped_release released;
    return work(progress);
  }();
  if (interruption) std::rethrow_exception(interruption);
  return Check(std::move(result));
}

template <typename T>
std::optional<T> Parsed(const char* name, const Text& text,
                        absl::StatusOr<T> (*parse)(absl::string_view)) {
  return text ? std::optional(Check(At(name, parse(*text)))) : std::nullopt;
}

Slice SliceOf(const Box& box) {
  Slice slice;
  for (const auto& [begin, end] : box) slice.push_back({begin, end});
  return slice;
}

Box BoxOf(const Slice& slice) {
  Box box;
  for (const Range range : slice) box.emplace_back(range.begin, range.end);
  return box;
}

Plan NewPlan(const std::string& init, const std::string& shape, const std::string& seed,
             const std::string& name, const Text& dtype, const Text& scaling, const Text& stream,
             const std::string& offset, const std::vector<std::string>& then,
             const std::vector<std::string>& zero_rows) {
  TensorSpec spec = {name, Check(At("shape", ParseShape(shape))),
                     Check(At("init", ParseInitializer(init)))};
  const bool bits = std::holds_alternative<init::Bits>(spec.init);
  spec.dtype = Parsed("dtype", dtype, ParseDtype).value_or(bits ? Dtype::kU32 : Dtype::kF32);
  spec.scaling = Parsed("scaling", scaling, ParseScaling).value_or(Scaling::kNone);
  spec.sequence = {Check(At("seed", ParseUint64(seed))),
                   Parsed("stream", stream, ParseUint64).value_or(StreamOf(name)),
                   Check(At("offset", ParseUint64(offset)))};
  std::vector<format::Program> steps(then.size());
  for (size_t i = 0; i < then.size(); ++i) steps[i] = Check(At("then", ParseStep(then[i])));
  spec.steps = SharedList(std::move(steps));
  Numbers rows(zero_rows.size());
  for (size_t i = 0; i < rows.size(); ++i)
    rows[i] = Check(At("zero_rows", ParseUint64(zero_rows[i])));
  spec.zero_rows = SharedList(std::move(rows));
  return Check(At(Label(name), Plan::Make(std::move(spec))));
}

void BindPlan(nb::module_& m) {
  nb::class_<Plan>(m, "Plan")
      .def_static("create", NewPlan, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
                  nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg())
      .def_prop_ro("name", [](const Plan& p) { return p.name; })
      .def_prop_ro("shape", [](const Plan& p) { return Numbers(p.shape.begin(), p.shape.end()); })
      .def_prop_ro("dtype", [](const Plan& p) { return std::string(Info(p.dtype).name); })
      .def_prop_ro("scaling", [](const Plan& p) { return static_cast<int>(p.scaling); })
      .def_prop_ro("init", [](const Plan& p) { return FormatResolved(p.init); })
      .def_prop_ro("zero_rows",
                   [](const Plan& p) { return Numbers(p.zero_rows.begin(), p.zero_rows.end()); })
      .def_prop_ro("sequence",
                   [](const Plan& p) {
                     return std::tuple(p.sequence.seed, p.sequence.stream, p.sequence.offset);
                   })
      .def_prop_ro("steps",
                   [](const Plan& p) {
                     std::vector<std::string> steps;
                     for (const format::Program& step : p.steps) steps.push_back(FormatStep(step));
                     return steps;
                   })
      .def("with_dtype",
           [](const Plan& p, const std::string& dtype) {
             TensorSpec spec = p;
             spec.dtype = Check(At(Label(p.name), ParseDtype(dtype)));
             if (spec.dtype == p.dtype) return p;
             if (!Info(spec.dtype).is_fp8()) spec.scaling = Scaling::kNone;
             return Check(At(Label(p.name), Plan::Make(std::move(spec))));
           })
      .def("box",
           [](const Plan& p, const std::string& slice) {
             return BoxOf(
                 Check(At("slice", Check(At("slice", SlicePattern::Parse(slice))).Of(p.shape))));
           })
      .def("tasks", [](const Plan& p, const Box& box) {
        Check(At(Label(p.name), CheckSlice(SliceOf(box), p.shape)));
        std::vector<Task> tasks;
        AppendTasks(std::make_shared<Plan>(p), SliceOf(box), true, tasks);
        return tasks;
      });

  nb::class_<Task>(m, "Task")
      .def_prop_ro("plan", [](const Task& t) { return *t.plan; })
      .def_prop_ro("plan_box", [](const Task& t) { return BoxOf(t.slice); })
      .def_prop_ro("is_scales", [](const Task& t) { return t.part == Part::kScales; })
      .def_prop_ro("name", [](const Task& t) { return t.name; })
      .def_prop_ro("dtype", [](const Task& t) { return std::string(Info(t.region.dtype).name); })
      .def_prop_ro("box", [](const Task& t) { return BoxOf(t.region.slice); })
      .def_prop_ro("why_not_on_gpu", WhyNotOnGpu)
      .def_prop_ro("nbytes", &Task::bytes);
}

void BindManifest(nb::module_& m) {
  nb::class_<Manifest>(m, "Manifest")
      .def_static("parse",
                  [](const nb::bytes& bytes, const std::string& source) {
                    const absl::string_view view(bytes.c_str(), bytes.size());
                    Manifest manifest =
                        Unlocked([&](const Progress&) { return Manifest::Parse(view, source); });
                    return std::pair(std::move(manifest), Check(DecodeText(view)));
                  })
      .def_ro("is_lock", &Manifest::is_lock)
      .def("lock_problem", CheckLockDigest)
      .def(
          "resolve",
          [](const Manifest& manifest, const Text& seed, const Text& dtype, const Text& scaling) {
            const Settings overrides = {Parsed("seed", seed, ParseUint64),
                                        Parsed("dtype", dtype, ParseDtype),
                                        Parsed("scaling", scaling, ParseScaling)};
            const Model model =
                Unlocked([&](const Progress&) { return Model::From(manifest, overrides); });
            std::vector<
                std::tuple<std::string, Plan, std::optional<uint64_t>, std::optional<uint64_t>>>
                tensors;
            tensors.reserve(model.tensors.size());
            for (const Model::Tensor& t : model.tensors)
              tensors.emplace_back(t.name, *t.plan, t.crc64, t.scale_crc64);
            return tensors;
          },
          nb::arg().none(), nb::arg().none(), nb::arg().none());
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): frameworks give addresses as integers.
uint8_t* Pointer(uintptr_t address) { return reinterpret_cast<uint8_t*>(address); }

std::vector<void*> Pointers(const Addresses& addresses) {
  std::vector<void*> pointers(addresses.size());
  std::transform(addresses.begin(), addresses.end(), pointers.begin(), Pointer);
  return pointers;
}

std::vector<Pair> PairsOf(const std::vector<Checksum>& checksums) {
  std::vector<Pair> pairs;
  pairs.reserve(checksums.size());
  for (const Checksum& checksum : checksums) pairs.emplace_back(checksum.crc64, checksum.share);
  return pairs;
}

// Fresh memory otherwise takes longer to fault in than to fill.
void AskForHugePages(uintptr_t address, uint64_t size) {
  constexpr uint64_t kHugePage = 2 << 20;
  const uint64_t begin = CeilDivide(address, kHugePage) * kHugePage;
  const uint64_t end = (address + size) / kHugePage * kHugePage;
  if (begin < end) madvise(Pointer(begin), end - begin, MADV_HUGEPAGE);
}

absl::StatusOr<Pair> HashMemory(ThreadTeam& team, const Task& task, const uint8_t* bytes) {
  constexpr uint64_t kJob = 4 * format::kChunkElements;
  const size_t size = Info(task.region.dtype).size;
  const uint64_t elements = task.range.size();
  std::vector<Checksum> parts(CeilDivide(elements, kJob));
  SAMESEED_RETURN_IF_ERROR(team.ForEach(parts.size(), [&](size_t job) {
    Hasher hasher(task.region, job * kJob);
    hasher.Update(bytes + job * kJob * size, std::min(kJob, elements - job * kJob));
    parts[job].Add(hasher.Finish(), (elements - hasher.position()) * size);
    return absl::OkStatus();
  }));
  Checksum total;
  for (const Checksum& part : parts) total.Add(part, 0);
  return Pair(total.crc64, total.share);
}

void BindEngine(nb::module_& m) {
  nb::class_<Engine>(m, "Engine")
      .def_static("create",
                  [](int threads) {
                    return Check(Engine::Create({DeviceChoice::kCpu, threads}));
                  })
      .def("fill",
           [](Engine& engine, const std::vector<Task>& tasks, const Addresses& addresses) {
             std::vector<uint8_t*> pointers(tasks.size());
             for (size_t i = 0; i < tasks.size(); ++i) {
               pointers[i] = Pointer(addresses.at(i));
               AskForHugePages(addresses[i], tasks[i].bytes());
             }
             MemorySink sink(pointers);
             Unlocked([&](const Progress& progress) { return engine.Fill(tasks, sink, progress); });
           })
      .def("check_cuda",
           [](Engine& engine, int ordinal) {
             Unlocked([&](const Progress&) { return engine.CheckDevice(ordinal); });
           })
      .def("fill_cuda",
           [](Engine& engine, const std::vector<Task>& tasks, const Addresses& addresses,
              int ordinal, uintptr_t stream) {
             Unlocked([&](const Progress&) {
               return engine.FillDevice(tasks, Pointers(addresses), ordinal, Pointer(stream));
             });
           })
      .def("hash_cuda",
           [](Engine& engine, const std::vector<Task>& tasks, const Addresses& addresses,
              int ordinal, uintptr_t stream) {
             return PairsOf(Unlocked([&](const Progress&) {
               return engine.HashDevice(tasks, Pointers(addresses), ordinal, Pointer(stream));
             }));
           })
      .def("checksums",
           [](Engine& engine, const std::vector<Task>& tasks) {
             return PairsOf(Unlocked([&](const Progress& progress) {
               return engine.Generate(tasks, nullptr, progress);
             }));
           })
      .def("hash_memory", [](Engine& engine, const Task& task, uintptr_t address) {
        return Unlocked(
            [&](const Progress&) { return HashMemory(engine.team(), task, Pointer(address)); });
      });
}

void BindFunctions(nb::module_& m) {
  m.attr("version") = std::string(Version());
  m.attr("format") = format::kVersion;
  m.def("default_threads", DefaultThreads);
  m.def("dtypes", [] {
    std::vector<std::tuple<std::string, std::string, int>> all;
    for (const DtypeInfo& info : AllDtypes())
      all.emplace_back(info.name, info.long_name, static_cast<int>(info.dtype));
    return all;
  });
  m.def("quote", [](const std::string& text) { return Quote(text); });
  m.def("crc64", [](const nb::bytes& bytes) { return Crc64({bytes.c_str(), bytes.size()}); });
  m.def("write_file",
        [](const std::string& path, const std::string& text) { Check(WriteFile(path, text)); });
  m.def("read_token", [](const std::string& path) { return Check(ReadTokens(path))[0]; });
  m.def("parse_address", [](const std::string& text) {
    const HostPort address = Check(HostPort::Parse(text));
    return std::pair(address.host, address.port);
  });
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
        [](const Numbers& shape, const std::vector<std::tuple<std::string, Box, uint64_t>>& held) {
          std::vector<HeldSlice> parts;
          parts.reserve(held.size());
          for (const auto& [holder, box, share] : held)
            parts.push_back({holder, SliceOf(box), share});
          const Assembly assembly = Assemble(Shape(shape.begin(), shape.end()), std::move(parts));
          return std::pair(assembly.crc64, assembly.problem);
        });
}

}  // namespace
}  // namespace sameseed

NB_MODULE(_core, m) {            // NOLINT(performance-unnecessary-value-param)
  nb::set_leak_warnings(false);  // Frameworks often keep objects alive past the interpreter's end.
  sameseed::BindPlan(m);
  sameseed::BindManifest(m);
  sameseed::BindEngine(m);
  sameseed::BindFunctions(m);
}
