// A C interface to the engine for bench/, which can then interleave it with PyTorch, JAX and oneMKL
// and choose things that the Python package does not expose, such as the CPU target.
#include <chrono>
#include <cstdio>

#include "core/base/status.h"
#include "core/engine/engine.h"
#include "core/engine/known_answers.h"
#include "core/engine/memory_sink.h"

namespace sameseed {
namespace {

absl::StatusOr<double> Time(const char* request, const char* target, int threads, bool checksums,
                            uint8_t* out) {
  SAMESEED_ASSIGN_OR_RETURN(const auto engine,
                            Engine::Create({DeviceChoice::kCpu, threads, target}));
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<KnownAnswer> parsed, ParseKnownAnswers(request));
  const std::vector<Task>& tasks = parsed.at(0).tasks;
  std::vector<uint8_t*> addresses = {out};
  for (const Task& task : tasks) addresses.push_back(addresses.back() + task.bytes());
  MemorySink sink(addresses);
  const auto start = std::chrono::steady_clock::now();
  SAMESEED_RETURN_IF_ERROR(checksums ? engine->Generate(tasks, &sink, nullptr).status()
                                     : engine->Fill(tasks, sink, nullptr));
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace
}  // namespace sameseed

// `request` is written as in known_answers.txt. Returns the seconds that filling `out` took, or -1.
extern "C" double SameseedTime(const char* request, const char* target, int threads, int checksums,
                               uint8_t* out) {
  const absl::StatusOr<double> seconds =
      sameseed::Time(request, target, threads, checksums != 0, out);
  if (!seconds.ok()) std::fprintf(stderr, "%s\n", seconds.status().ToString().c_str());
  return seconds.value_or(-1);
}
