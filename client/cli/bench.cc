// bench: this machine's speed, with nothing else installed.
#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_format.h"
#include "client/cli/progress_bar.h"
#include "client/cli/report.h"
#include "client/cli/session.h"
#include "core/base/platform.h"
#include "core/engine/batch.h"
#include "core/engine/memory_sink.h"

namespace sameseed::cli {
namespace {

constexpr uint64_t kSide = 4096;
constexpr int kRounds = 9;

struct Case {
  const char* init;
  Dtype dtype;
  Scaling scaling = Scaling::kNone;
  bool checksum_only = false;
};

constexpr std::array<Case, 13> kCases = {{
    {"bits", Dtype::kU32},
    {"uniform", Dtype::kF32},
    {"normal", Dtype::kF32},
    {"normal", Dtype::kBf16},
    {"normal", Dtype::kF16},
    {"normal", Dtype::kF8E4m3fn},
    {"normal", Dtype::kF8E4m3fn, Scaling::kBlock},
    {"normal", Dtype::kF8E4m3fn, Scaling::kMx},
    {"normal", Dtype::kF4E2m1fn, Scaling::kMx},
    {"normal", Dtype::kF4E2m1fn, Scaling::kNvfp4},
    {"truncated_normal", Dtype::kF32},
    {"truncated_normal", Dtype::kBf16},
    {"normal", Dtype::kBf16, Scaling::kNone, true},
}};

struct Trial {
  std::string name;
  uint32_t bits;
  std::function<absl::Status()> run;
  std::vector<double> rates;  // In G elements a second.
};

absl::StatusOr<Trial> TrialOf(const Case& c, Engine& engine, Sink& sink) {
  TensorSpec spec = {.shape = {kSide, kSide}, .dtype = c.dtype, .scaling = c.scaling};
  SAMESEED_ASSIGN_OR_RETURN(spec.init, ParseInitializer(c.init));
  SAMESEED_ASSIGN_OR_RETURN(std::vector<Task> tasks, TasksFor(spec));
  const DtypeInfo& info = sameseed::Info(c.dtype);
  return Trial{absl::StrCat(c.checksum_only ? "hash of " : "", c.init, " ", info.name,
                            c.scaling == Scaling::kNone ? "" : absl::StrCat(" ", Name(c.scaling))),
               info.bits, [&engine, tasks, to = c.checksum_only ? nullptr : &sink] {
                 return engine.Generate(tasks, to, nullptr).status();
               }};
}

}  // namespace

absl::Status Bench(const Flags& flags) {
  SAMESEED_ASSIGN_OR_RETURN(const EngineOptions options, EngineOptionsOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Engine::Create(options));
  const std::shared_ptr<uint8_t> memory = AllocateBuffer(4 * kSide * kSide);
  if (memory == nullptr) return absl::ResourceExhaustedError("out of memory");
  MemorySink sink({memory.get(), memory.get() + kSide * kSide, memory.get() + 2 * kSide * kSide});
  std::vector<Trial> trials = {{"memset, as f32", 32, [&] {
                                  return engine->team().ForEach(4, [&](size_t quarter) {
                                    std::memset(memory.get() + quarter * kSide * kSide, 1,
                                                kSide * kSide);
                                    return absl::OkStatus();
                                  });
                                }}};
  for (const Case& c : kCases) {
    SAMESEED_ASSIGN_OR_RETURN(trials.emplace_back(), TrialOf(c, *engine, sink));
  }
  // Interleaved, so that a change in the machine's speed falls on all alike. Round 0 warms up.
  for (int round = 0; round <= kRounds; ++round) {
    for (Trial& trial : trials) {
      const Stopwatch clock;
      SAMESEED_RETURN_IF_ERROR(trial.run());
      if (round > 0) trial.rates.push_back(kSide * kSide / clock.seconds() / 1e9);
    }
  }

  std::vector<std::string> items;
  std::vector<std::vector<std::string>> rows = {{"4096 x 4096", "G elements/s", "range", "GB/s"}};
  for (Trial& trial : trials) {
    std::sort(trial.rates.begin(), trial.rates.end());
    const double median = trial.rates[kRounds / 2];
    rows.push_back({trial.name, absl::StrFormat("%.2f", median),
                    absl::StrFormat("%.2f to %.2f", trial.rates.front(), trial.rates.back()),
                    absl::StrFormat("%.1f", median * trial.bits / 8)});
    items.push_back(Json()
                        .Text("name", trial.name)
                        .Real("giga_elements_per_second", median)
                        .Real("slowest", trial.rates.front())
                        .Real("fastest", trial.rates.back())
                        .Close());
  }
  const Capabilities self = engine->capabilities();
  std::string backends;
  for (const BackendReport& b : self.backends) {
    if (b.in_use) absl::StrAppend(&backends, backends.empty() ? "" : ", ", b.name);
  }
  if (flags.json) {
    Json json;
    json.Text("processor", platform::ProcessorName())
        .Text("backends", backends)
        .Integer("threads", self.threads);
    return Print(json.List("results", items).Close() + "\n");
  }
  return Print(absl::StrFormat("%s; %s; threads: %d. Medians of %d runs, checksums included.\n\n%s",
                               platform::ProcessorName(), backends, self.threads, kRounds,
                               FormatTable(rows)));
}

}  // namespace sameseed::cli
