// What scripts/gpu-check runs on a machine with a GPU: conformance, the sweep of all words against
// the CPU, cuRAND's words, and benchmarks. Its one argument is examples/deepseek-v3.yaml.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "core/base/process.h"
#include "core/base/status.h"
#include "core/spec/selection.h"
#include "tests/gpu/peers.h"
#include "tests/support/conformance.h"
#include "tests/support/requests.h"
#include "tests/support/sweep.h"

namespace sameseed::test {
namespace {

constexpr uint64_t kBenchElements = uint64_t{1} << 28;

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

void Require(const gpu::Error& error) {
  if (!error.empty()) throw std::runtime_error(error);
}

absl::Status Expect(bool holds) {
  return holds ? absl::OkStatus() : absl::InternalError("they differ");
}

absl::Status MatchesCurand(Engine& engine) {
  TensorSpec spec = Spec("bits", {1000}, Dtype::kU32, UINT64_MAX - 1);
  spec.sequence.stream = 0x1cee6b44fc5e505a;
  spec.sequence.offset = (uint64_t{1} << 34) - 2;
  std::vector<uint32_t> words(1000);
  CurandWords(spec.sequence.seed, spec.sequence.stream, spec.sequence.offset, 1000, words.data());
  return Expect(std::memcmp(Must(Make(engine, Tasks(spec))).bytes[0].data(), words.data(), 4000) ==
                0);
}

absl::Status FillsDeviceMemory(Engine& engine, gpu::Device& device, void* memory) {
  TensorSpec spec = Spec("normal", {3000, 5001}, Dtype::kF8E4m3fn);
  spec.scaling = Scaling::kBlock;
  spec.zero_rows = SharedList<uint64_t>({9});
  for (const Task& task : Tasks(spec, "7:,129:")) {
    reference::Bytes bytes(task.bytes());
    SAMESEED_RETURN_IF_ERROR(engine.FillDevice(task, 0, memory, nullptr));
    Require(device.Copy(bytes.data(), memory, bytes.size(), nullptr));
    Require(device.Wait(nullptr));
    SAMESEED_RETURN_IF_ERROR(Expect(bytes == Must(Make(*CpuEngine(), {task})).bytes[0]));
  }
  return absl::OkStatus();
}

absl::Status HashesLikeTheCpu(Engine& engine) {
  const std::vector<Task> tasks = Tasks(Spec("normal", {70000, 70000}, Dtype::kBf16), ":,5:30000");
  return Expect(Must(engine.Generate(tasks, nullptr, nullptr)) ==
                Must(CpuEngine(0)->Generate(tasks, nullptr, nullptr)));
}

double MedianSeconds(int runs, const std::function<void()>& work) {
  std::vector<double> seconds;
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(seconds.begin(), seconds.end());
  return seconds[runs / 2];
}

void Benchmark(Engine& engine, gpu::Device& device, void* memory, const std::string& manifest) {
  const auto rate = [&](const std::function<void()>& queue) {
    return 1e-9 * kBenchElements / MedianSeconds(21, [&] {
             queue();
             Require(device.Wait(nullptr));
           });
  };
  const double memset = rate([&] { Require(device.Zero(memory, 4 * kBenchElements, nullptr)); });
  const char* how = "";
  const double curand =
      rate([&] { how = CurandNormals(static_cast<float*>(memory), kBenchElements); });
  std::printf("G elements/s: memset as f32 %.0f, cuRAND normal (%s) %.0f\n", memset, how, curand);
  for (const auto& [init, dtype] :
       {std::pair("normal", Dtype::kF32), std::pair("normal", Dtype::kBf16),
        std::pair("truncated_normal", Dtype::kF32)}) {
    const Task task = Tasks(Spec(init, {kBenchElements}, dtype))[0];
    const double ours = rate([&] { Require(engine.FillDevice(task, 0, memory, nullptr)); });
    std::printf("%s %s: %.0f, which is %.2f x memset and %.2f x cuRAND\n", init,
                std::string(Info(dtype).name).c_str(), ours, ours / memset, ours / curand);
  }
  const Model model = Must(Model::From(Must(Manifest::Load(manifest))));
  const std::vector<Task> tasks = Must(Selection::Of(model, {})).tasks;
  std::printf("hash of %s: %.2f s\n", manifest.c_str(),
              MedianSeconds(1, [&] { Must(engine.Generate(tasks, nullptr, nullptr)); }));
  std::printf("Targets on an H100: normal f32 at 0.8 x memset and 1 x cuRAND; the hash in 5 s.\n");
}

int Main(const std::string& manifest) {
  int count = 0;
  if (const gpu::Error why = gpu::CountDevices(&count); !why.empty()) {
    std::printf("skipped: %s\n", why.c_str());
    return kExitFailure;
  }
  const std::unique_ptr<Engine> engine = Must(Engine::Create({.device = DeviceChoice::kCuda}));
  std::unique_ptr<gpu::Device> device;
  void* memory = nullptr;
  Require(gpu::OpenDevice(0, &device));
  Require(device->Allocate(gpu::Memory::kDevice, 4 * kBenchElements, &memory));
  int passed = 0;
  int failed = 0;
  const auto report = [&](const std::string& what, const absl::Status& status) {
    std::printf("%s: %s\n", what.c_str(), status.ToString().c_str());
    ++(status.ok() ? passed : failed);
  };
  report("known answers", CheckKnownAnswers(*engine));
  report("random slices", CheckRandomSlices(*engine, 1, 2000));
  report("random partitions", CheckRandomPartitions(*engine, 2, 500));
  report("statistics", CheckStatistics(*engine, 3, 100));
  report("cuRAND's words", MatchesCurand(*engine));
  report("filling device memory", FillsDeviceMemory(*engine, *device, memory));
  report("a slice past 2^32 elements", HashesLikeTheCpu(*engine));
  const auto on_gpu = [](const format::Distribution& distribution, uint32_t first, float* out) {
    GpuValues(distribution, first, kSweepBlock, out);
  };
  for (const auto& [init, d] : SweptDistributions()) {
    report("all words of " + init, Expect(Sweep(d, on_gpu, nullptr) ==
                                          Sweep(d, ValuesFrom(*AvailableKernels()[0]), nullptr)));
  }
  Benchmark(*engine, *device, memory, manifest);
  // A GPU that failed would have had its work redone on the CPU, and the checks above would pass.
  for (const BackendReport& backend : engine->capabilities().backends) {
    report(backend.name + " stayed in use",
           backend.in_use ? absl::OkStatus() : absl::InternalError(backend.problem));
  }
  std::printf("gpu: %d passed, %d failed\n", passed, failed);
  return failed == 0 ? 0 : kExitMismatch;
}

}  // namespace
}  // namespace sameseed::test

int main(int argc, char** argv) {
  return sameseed::RunMain("gpu-check",
                           [&] { return sameseed::test::Main(argc > 1 ? argv[1] : ""); });
}
