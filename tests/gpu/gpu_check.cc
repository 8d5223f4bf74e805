// What scripts/gpu-check runs on a machine with a GPU: conformance, the sweep of all words against
// the CPU, cuRAND's words, and benchmarks. Its one argument is examples/deepseek-v3.yaml, or
// --self-test to stop after that, which runs every kernel.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "core/base/process.h"
#include "core/base/status.h"
#include "core/spec/selection.h"
#include "core/syntax/expression.h"
#include "tests/gpu/peers.h"
#include "tests/support/conformance.h"
#include "tests/support/requests.h"
#include "tests/support/sweep.h"

namespace sameseed::test {
namespace {

constexpr uint64_t kBenchSide = 1 << 15;
constexpr uint64_t kBenchElements = kBenchSide * kBenchSide;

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

// Enough values to meet every rounding boundary of the GPU's own conversions, subnormals included.
absl::Status EncodesLikeTheCpu(Engine& engine) {
  std::vector<Task> tasks;
  for (const DtypeInfo& info : AllDtypes()) {
    for (const char* init : {"normal(std=0.02)", "normal(std=1e-38)", "uniform(-6e4, 6e4)",
                             "uniform(-1e-4, 1e-4)", "truncated_normal(0, 90)"}) {
      for (const ScalingInfo& each : AllScalings()) {
        const Scaling scaling = each.scaling;
        if (info.is_integer() || !Encoding{info.dtype, scaling}.CheckPair().ok()) continue;
        TensorSpec spec = Spec(init, {scaling == Scaling::kNone ? 8192U : 1024U, 8192}, info.dtype);
        spec.scaling = scaling;
        if (scaling == Scaling::kMxBlocks) spec.shape = {1024, 256, 32};
        for (const Task& task : Tasks(spec)) tasks.push_back(task);
      }
    }
  }
  for (const char* step : {"exp(40 * x) / (1 + exp(40 * x))", "log(x * x + 1e-310) * expm1(x)"}) {
    TensorSpec spec = Spec("normal", {1 << 26});
    spec.steps = SharedList<format::Program>({Must(ParseStep(step))});
    tasks.push_back(Tasks(spec)[0]);
  }
  return Expect(Must(engine.Generate(tasks, nullptr, nullptr)) ==
                Must(CpuEngine(0)->Generate(tasks, nullptr, nullptr)));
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
    return 1e-9 * kBenchElements / MedianSeconds(11, [&] {
             queue();
             Require(device.Wait(nullptr));
           });
  };
  const double memset = rate([&] { Require(device.Zero(memory, 4 * kBenchElements, nullptr)); });
  const char* how = "";
  const double curand =
      rate([&] { how = CurandNormals(static_cast<float*>(memory), kBenchElements); });
  std::printf("G elements/s: memset as f32 %.0f, cuRAND normal (%s) %.0f\n", memset, how, curand);
  const auto measure = [&](const std::string& what, const TensorSpec& spec,
                           const char* slice = "") {
    const Task task = Tasks(spec, slice)[0];
    const double fill = rate([&] { Require(engine.FillDevice(task, 0, memory, nullptr)); });
    const double hash = rate([&] {
      Must(engine.HashDevice({&task, 1}, {&memory, 1}, 0, nullptr));
    });
    std::printf("| %s | %.0f | %.0f |\n", what.c_str(), fill, hash);
    return fill;
  };
  std::printf("\n| G elements/s | filling memory | hashing it |\n|---|---|---|\n");
  const Shape square = {kBenchSide, kBenchSide};
  const double normal = measure("normal f32", Spec("normal", square));
  TensorSpec spec = Spec("normal", square, Dtype::kBf16);
  measure("normal bf16", spec);
  measure("uniform bf16", Spec("uniform", square, Dtype::kBf16));
  measure("truncated normal bf16", Spec("truncated_normal", square, Dtype::kBf16));
  measure("normal bf16, a column shard 1024 wide", Spec("normal", {1 << 20, 8192}, Dtype::kBf16),
          ":,1024:2048");
  spec.sequence.offset = 1;
  measure("normal bf16, out of alignment", spec);
  spec.steps = SharedList<format::Program>({Must(ParseStep("exp(x)"))});
  measure("normal bf16, then exp(x)", spec);
  spec = Spec("normal", square, Dtype::kF8E4m3fn);
  for (const Scaling scaling : {Scaling::kNone, Scaling::kTensor, Scaling::kRow, Scaling::kBlock}) {
    spec.scaling = scaling;
    measure(absl::StrCat("normal fp8, scaling ", Name(scaling)), spec);
  }

  const Model model = Must(Model::From(Must(Manifest::Load(manifest))));
  const std::vector<Task> tasks = Must(Selection::Of(model, {})).tasks;
  const double hash = MedianSeconds(3, [&] { Must(engine.Generate(tasks, nullptr, nullptr)); });
  const auto verdict = [](bool met) { return met ? "met" : "MISSED"; };
  std::printf("\n| what | measured | target on an H100 | |\n|---|---|---|---|\n");
  std::printf("| normal f32 | %.0f%% of memset | at least 85%% | %s |\n", 100 * normal / memset,
              verdict(normal >= 0.85 * memset));
  std::printf("| hash of DeepSeek-V3, once started | %.2f s | at most 2 | %s |\n\n", hash,
              verdict(hash <= 2));
}

int Main(const std::string& manifest) {
  const Hardware hardware;
  const absl::StatusOr<gpu::Runtime*> runtime = hardware.RuntimeOf(0);
  if (!runtime.ok()) {
    std::printf("skipped: %s\n", runtime.status().ToString().c_str());
    return kExitFailure;
  }
  std::unique_ptr<Engine> engine;
  const double start = MedianSeconds(
      1, [&] { engine = Must(Engine::Create({.device = DeviceChoice::kCuda, .gpu = 0})); });
  const std::vector<BackendReport> backends = engine->capabilities().backends;
  std::printf("%s, against %s; started and self-tested in %.2f s\n", backends.at(1).name.c_str(),
              backends[0].name.c_str(), start);
  if (manifest == "--self-test") return 0;
  std::unique_ptr<gpu::Device> device;
  void* memory = nullptr;
  Require((*runtime)->OpenDevice(0, &device));
  Require(device->Allocate(gpu::Memory::kDevice, 4 * kBenchElements, &memory));
  int passed = 0;
  int failed = 0;
  const auto report = [&](const std::string& what, const std::function<absl::Status()>& check) {
    absl::Status status;
    try {
      status = check();
    } catch (const std::exception& error) {
      status = absl::InternalError(error.what());
    }
    std::printf("%s: %s\n", what.c_str(), status.ToString().c_str());
    ++(status.ok() ? passed : failed);
  };
  report("known answers", [&] { return CheckKnownAnswers(*engine); });
  report("random slices", [&] { return CheckRandomSlices(*engine, 1, 2000); });
  report("random layouts", [&] { return CheckRandomLayouts(*engine, 5, 500); });
  report("random partitions", [&] { return CheckRandomPartitions(*engine, 2, 500); });
  report("statistics", [&] { return CheckStatistics(*engine, 3, 100); });
  report("cuRAND's words", [&] { return MatchesCurand(*engine); });
  report("filling and hashing device memory",
         [&] { return CheckDeviceMemory(*engine, hardware, 0, 4, 2000); });
  report("every encoding, and steps", [&] { return EncodesLikeTheCpu(*engine); });
  report("a slice past 2^32 elements", [&] { return HashesLikeTheCpu(*engine); });
  const auto on_gpu = [](const format::Distribution& distribution, uint32_t first, float* out) {
    GpuValues(distribution, first, kSweepBlock, out);
  };
  for (const SweptDistribution& swept : SweptDistributions()) {
    report("all words of " + swept.init, [&] {
      return Expect(Sweep(swept.distribution, on_gpu, nullptr) ==
                    Sweep(swept.distribution, ValuesFrom(*AvailableKernels()[0]), nullptr));
    });
  }
  Benchmark(*engine, *device, memory, manifest);
  // A GPU that failed would have had its work redone on the CPU, and the checks above would pass.
  for (const BackendReport& backend : engine->capabilities().backends) {
    report(backend.name + " stayed in use", [&] {
      return backend.in_use ? absl::OkStatus() : absl::InternalError(backend.problem);
    });
  }
  std::printf("gpu: %d passed, %d failed\n", passed, failed);
  return failed == 0 ? 0 : kExitMismatch;
}

}  // namespace
}  // namespace sameseed::test

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // So that a run that is cut short still reports.
  return sameseed::RunMain("gpu-check",
                           [&] { return sameseed::test::Main(argc > 1 ? argv[1] : ""); });
}
