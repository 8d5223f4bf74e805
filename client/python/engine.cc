// The engine, on tasks and on memory that frameworks own.
#include <algorithm>

#include "client/python/bindings.h"
#include "core/base/arithmetic.h"
#include "core/base/platform.h"
#include "core/base/status.h"
#include "core/engine/memory_sink.h"
#include "core/plan/work.h"

namespace sameseed::python {
namespace {

using EngineHandle = Handle<Engine>;

// NOLINTNEXTLINE(performance-no-int-to-ptr): frameworks give addresses as integers.
uint8_t* Pointer(uintptr_t address) { return reinterpret_cast<uint8_t*>(address); }

std::vector<void*> Pointers(const Addresses& addresses) {
  std::vector<void*> pointers(addresses.size());
  std::transform(addresses.begin(), addresses.end(), pointers.begin(), Pointer);
  return pointers;
}

Pair HashMemory(ThreadTeam& team, const Region& region, const Runs& runs, uint64_t elements,
                uintptr_t address) {
  constexpr uint64_t kJob = 4 * format::kChunkElements;
  std::vector<Checksum> pieces(CeilDivide(elements, kJob));
  Run(Unless(elements / 4, Work::kLongInCallersMemory), [&](Caller& caller) {
    return team.ForEach(pieces.size(), [&](size_t job) {
      SAMESEED_RETURN_IF_ERROR(caller.status());
      Hasher hasher(region, runs, job * kJob);
      hasher.Update(Pointer(address) + BytesOf(region.dtype, job * kJob),
                    std::min(kJob, elements - job * kJob));
      pieces[job].Add(hasher.Finish(), BytesOf(region.dtype, elements - hasher.position()));
      return absl::OkStatus();
    });
  });
  Checksum total;
  for (const Checksum& piece : pieces) total.Add(piece, 0);
  return {total.crc64, total.share};
}

Pair HashTask(const EngineHandle& engine, const Task& task, uintptr_t address) {
  const Region& region = task.region;
  return HashMemory(engine->team(), region, {region.shape, region.slice}, task.range.size(),
                    address);
}

uint64_t HashStrided(const EngineHandle& engine, const Task& task, const IndexMap& map,
                     uintptr_t address) {
  Region region = task.region;
  region.shape = {Elements(region.shape)};
  region.owned = region.slice = {map.SourceHull()};
  return HashMemory(engine->team(), region, Runs(map), map.size(), address).second;
}

void Fill(const EngineHandle& engine, const std::vector<Task>& tasks, const Addresses& addresses) {
  MemorySink sink(HostMemory(tasks, addresses));
  Run(Unless(WorkOf(tasks), Work::kLongInCallersMemory),
      [&](Caller& caller) { return engine->Fill(tasks, sink, caller.progress()); });
}

std::vector<Pair> Checksums(const EngineHandle& engine, std::vector<Task> tasks) {
  const Work kind = Unless(WorkOf(tasks), Work::kLong);
  return PairsOf(Run(kind, [engine, tasks = std::move(tasks)](Caller& caller) {
    return engine->Generate(tasks, nullptr, caller.progress());
  }));
}

// A GPU's calls stay on the caller's thread, whose default stream may be its own.
void FillGpu(const EngineHandle& engine, const std::vector<Task>& tasks, const Addresses& addresses,
             gpu::Id id, uintptr_t stream) {
  Run(Work::kBrief,
      [&](Caller&) { return engine->FillDevice(tasks, Pointers(addresses), id, Pointer(stream)); });
}

std::vector<Pair> HashGpu(const EngineHandle& engine, const std::vector<Task>& tasks,
                          const Addresses& addresses, gpu::Id id, uintptr_t stream) {
  return PairsOf(Run(Work::kBrief, [&](Caller&) {
    return engine->HashDevice(tasks, Pointers(addresses), id, Pointer(stream));
  }));
}

}  // namespace

std::vector<uint8_t*> HostMemory(const std::vector<Task>& tasks, const Addresses& addresses) {
  std::vector<uint8_t*> pointers(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    pointers[i] = Pointer(addresses.at(i));
    // Fresh memory otherwise takes longer to fault in than to fill.
    platform::AskForHugePages(pointers[i], tasks[i].bytes());
  }
  return pointers;
}

void BindEngine(nb::module_& m) {
  nb::class_<gpu::Id>(m, "Gpu").def("__init__", [](gpu::Id* id, int ordinal, bool hip) {
    new (id) gpu::Id(ordinal, hip ? gpu::Api::kHip : gpu::Api::kCuda);
  });
  nb::class_<EngineHandle>(m, "Engine")
      .def_static("create",
                  [](int threads) {
                    return EngineHandle{Check(Engine::Create({DeviceChoice::kCpu, threads}))};
                  })
      .def("fill", Fill)
      .def("checksums", Checksums)
      .def("hash_memory", HashTask)
      .def("hash_strided", HashStrided)
      .def("check_gpu",
           [](const EngineHandle& engine, gpu::Id id) {
             Run(Work::kBrief, [&](Caller&) { return engine->CheckDevice(id); });
           })
      .def("fill_gpu", FillGpu)
      .def("hash_gpu", HashGpu);
}

}  // namespace sameseed::python
