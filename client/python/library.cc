// core/library: manifests, and what can be asked of their weights.
#include "client/python/library.h"

#include "core/base/document_text.h"
#include "core/base/numbers.h"
#include "core/base/status.h"
#include "core/check/folders_model.h"
#include "core/check/verify.h"
#include "core/engine/memory_sink.h"
#include "core/engine/statistics.h"
#include "core/io/file_kind.h"
#include "core/io/output_file.h"
#include "core/plan/work.h"
#include "core/write/complete.h"
#include "core/write/staged_folder.h"
#include "core/write/write.h"

namespace sameseed::python {
namespace {

using ManifestHandle = Handle<Manifest>;
using LayoutHandle = Handle<Layout>;

// Each is text, but for a layout.
using Options = std::vector<std::pair<std::string, nb::handle>>;

OpenOptions OptionsOf(const Options& given) {
  OpenOptions options;
  for (const auto& [name, value] : given) {
    if (nb::isinstance<LayoutHandle>(value)) {
      options.layout = nb::cast<LayoutHandle>(value).shared;
    } else {
      Check(At(name, options.Set(name, nb::cast<std::string>(value))));
    }
  }
  return options;
}

// A manifest or a layout, and its text.
template <typename File>
std::pair<Handle<File>, std::string> Parse(const nb::bytes& data, const std::string& source) {
  using Parsed = std::pair<Handle<File>, std::string>;
  return Run(Unless(64 * data.size(), Work::kLong),
             [bytes = StringOf(data), source](Caller&) -> absl::StatusOr<Parsed> {
               SAMESEED_ASSIGN_OR_RETURN(File file, File::Parse(bytes, source));
               return Parsed({std::make_shared<File>(std::move(file))},
                             DecodeText(bytes).value_or(""));
             });
}

template <typename File>
nb::class_<Handle<File>> BindFile(nb::module_& m, const char* name) {
  nb::class_<Handle<File>> bound(m, name);
  bound.def_static("parse", Parse<File>)
      .def("set_path",
           [](const Handle<File>& file, const nb::bytes& path) { file->path = StringOf(path); });
  return bound;
}

WeightsHandle Open(const ManifestHandle& manifest, const Options& given, bool write_ties) {
  OpenOptions options = OptionsOf(given);
  options.write_ties = write_ties;
  uint64_t names = 0;
  for (const ManifestEntry& entry : manifest->entries)
    names += std::min(entry.names.size(), kMaxTensors);
  if (options.layout != nullptr) names = kMaxTensors;
  return {Run(Unless(names << 14, Work::kLong),
              [manifest, options](Caller&) { return Weights::Open(*manifest, options); })};
}

auto PairOf(const Checksums& checksums) {
  return std::pair(PairsOf(checksums.of_tasks), checksums.digest);
}

auto Hash(const WeightsHandle& weights, const Place& place) {
  return PairOf(RunAt(place, Unless(WorkOf(weights->tasks()), Work::kLong),
                      [weights](const Context& context) -> absl::StatusOr<Checksums> {
                        Checksums checksums;
                        SAMESEED_RETURN_IF_ERROR(Generate(*weights, nullptr, context, checksums));
                        return checksums;
                      }));
}

void FillAll(const WeightsHandle& weights, const Place& place, const Addresses& addresses) {
  MemorySink sink(HostMemory(weights->tasks(), addresses));
  RunAt(place, Unless(WorkOf(weights->tasks()), Work::kLongInCallersMemory),
        [&](const Context& context) { return Fill(*weights, weights->tasks(), sink, context); });
}

void CheckMade(const WeightsHandle& weights, const Place& place, std::vector<Task> tasks,
               std::vector<std::optional<uint64_t>> crcs) {
  if (crcs.size() != tasks.size())
    throw nb::value_error("there must be a crc, or None, for each task");
  RunAt(place, Work::kLong,
        [weights, tasks = std::move(tasks), crcs = std::move(crcs)](const Context& context) {
          return CheckAgainstLock(*weights, tasks, crcs, context);
        });
}

auto Write(const WeightsHandle& weights, const Place& place, const nb::bytes& path,
           const Text& max_file_size, bool force) {
  std::optional<uint64_t> most;
  if (max_file_size) most = Check(At("max_file_size", ParseByteSize(*max_file_size)));
  const Written written = RunAt(
      place, Work::kLong, [weights, most, force, path = StringOf(path)](const Context& context) {
        return WriteWeights(weights.shared, path, most, force, context);
      });
  return std::tuple(PairOf(written.checksums), written.bytes, written.left_out);
}

std::string Lock(const WeightsHandle& weights, const Place& place,
                 const std::optional<nb::bytes>& given) {
  const Text path = given ? Text(StringOf(*given)) : std::nullopt;
  return RunAt(
             place, Work::kLong,
             [weights, path](const Context& context) { return MakeLock(*weights, path, context); })
      .text;
}

nb::object CheckItsLock(const WeightsHandle& weights, const Place& place,
                        const std::optional<nb::bytes>& given) {
  const std::string path = given ? StringOf(*given) : Check(DefaultLockPath(*weights));
  return ResultOf(RunAt(place, Work::kLong, [weights, path](const Context& context) {
                    return CheckLock(*weights, path, context);
                  }).verdict);
}

nb::object VerifyFiles(const WeightsHandle& weights, const Place& place,
                       const std::vector<nb::bytes>& given) {
  std::vector<std::string> paths(given.size());
  std::transform(given.begin(), given.end(), paths.begin(), StringOf);
  return ResultOf(RunAt(place, Work::kLong, [weights, paths](const Context& context) {
    return Verify(weights.shared, paths, context);
  }));
}

nb::list Stats(const WeightsHandle& weights, const Place& place, const std::string& text) {
  const uint64_t bins = Check(At("bins", ParseUint64(text)));
  const std::vector<Statistics> all =
      RunAt(place, Work::kLong,
            [weights, bins](const Context& context) { return Measure(*weights, bins, context); });
  return ListOf(all.size(), [&](size_t i) {
    const Statistics& s = all[i];
    return std::pair(StatisticsTuple(s.count, s.min, s.max, s.amax, s.mean, s.std, s.histogram),
                     ExpectedStd(weights->tasks()[i]));
  });
}

void CheckOutput(const nb::bytes& path, const std::string& kind,
                 const std::vector<std::pair<std::string, nb::bytes>>& given) {
  Inputs inputs;
  for (const auto& [what, input] : given) inputs.emplace_back(what, StringOf(input));
  const FileKind written = kind == "lock"     ? FileKind::kLock
                           : kind == "layout" ? FileKind::kLayout
                                              : FileKind::kManifest;
  Check(CheckMayReplace(StringOf(path), written, inputs));
}

Handle<StagedFolder> Stage(const Place& place, const nb::bytes& folder, bool force) {
  return {RunAt(place, Work::kLong, [force, path = StringOf(folder)](const Context& context) {
    return StagedFolder::Open(path, force, context);
  })};
}

void Complete(const Place& place, const nb::bytes& folder, const std::string& max_file_size) {
  const uint64_t most = Check(At("max_file_size", ParseByteSize(max_file_size)));
  RunAt(place, Work::kLong,
        [most, path = StringOf(folder)](const Context& context) -> absl::Status {
          SAMESEED_ASSIGN_OR_RETURN(auto weights, OpenFolder(path));
          return CompleteFolder(std::move(weights), path, most, false, context).status();
        });
}

// What opens a side, given a Manifest or a path.
std::function<absl::StatusOr<ModelOrFiles>()> OpenerOf(nb::handle given,
                                                       const OpenOptions& options) {
  if (nb::isinstance<nb::bytes>(given)) {
    return [path = StringOf(nb::borrow<nb::bytes>(given)), options] {
      return ModelOrFiles::OfPath(path, options);
    };
  }
  return [manifest = nb::cast<ManifestHandle>(given), options]() -> absl::StatusOr<ModelOrFiles> {
    SAMESEED_ASSIGN_OR_RETURN(auto weights, Weights::OpenToCompare(*manifest, options));
    return ModelOrFiles::Of(std::move(weights));
  };
}

nb::object DiffSides(const Place& place, nb::handle first, nb::handle second,
                     const Options& given) {
  const OpenOptions options = OptionsOf(given);
  const auto work =
      [options, open_first = OpenerOf(first, options),
       open_second = OpenerOf(second, options)](const Context& context) -> absl::StatusOr<Verdict> {
    SAMESEED_ASSIGN_OR_RETURN(ModelOrFiles expected, open_first());
    SAMESEED_ASSIGN_OR_RETURN(ModelOrFiles actual, open_second());
    return Diff(std::move(expected), std::move(actual), options.only, context);
  };
  return ResultOf(RunAt(place, Work::kLong, work));
}

}  // namespace

void BindLibrary(nb::module_& m) {
  BindFile<Layout>(m, "Layout");
  BindFile<Manifest>(m, "Manifest")
      .def_prop_ro("is_lock", [](const ManifestHandle& manifest) { return manifest->is_lock; })
      .def_prop_ro("digest", [](const ManifestHandle& manifest) { return manifest->digest; })
      .def("open", Open);
  nb::class_<WeightsHandle> weights_class(m, "Weights");
  BindTable(weights_class);
  weights_class
      .def_prop_ro("from_lock", [](const WeightsHandle& weights) { return weights->from_lock(); })
      .def_prop_ro("needs_proof",
                   [](const WeightsHandle& weights) { return weights->needs_proof(); })
      .def("tasks",
           [](const WeightsHandle& weights) {
             return ListOf(weights->tasks().size(), [&](size_t i) {
               return nb::cast(weights->tasks()[i], nb::rv_policy::copy);
             });
           })
      .def("is_recorded", [](const WeightsHandle& weights,
                             const Task& task) { return IsRecorded(*weights, task); })
      .def("check_made", CheckMade)
      .def("hash", Hash)
      .def("fill", FillAll)
      .def("write", Write, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("lock", Lock, nb::arg(), nb::arg().none())
      .def("check_lock", CheckItsLock, nb::arg(), nb::arg().none())
      .def("verify", VerifyFiles)
      .def("stats", Stats);
  m.def("complete", Complete);
  m.def("diff", DiffSides);
  m.def("check_may_replace", CheckOutput);
  nb::class_<Handle<StagedFolder>>(m, "StagedFolder")
      .def_static("open", Stage)
      .def_prop_ro(
          "path",
          [](const Handle<StagedFolder>& staged) { return nb::bytes(staged->path().c_str()); })
      .def("commit",
           [](const Handle<StagedFolder>& staged, const Place& place) {
             RunAt(place, Work::kLongInCallersMemory,
                   [&](const Context& context) { return staged->Commit(context); });
           })
      .def("close", [](Handle<StagedFolder>& staged) { staged.shared.reset(); });
  m.def("write_file", [](const nb::bytes& path, std::string text) {
    Run(Work::kLong,
        [path = StringOf(path), text = std::move(text)](Caller&) { return WriteFile(path, text); });
  });
}

}  // namespace sameseed::python
