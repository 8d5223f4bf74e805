// Plans models and takes them through the engine a turn at a time, as a server does, for
// tests/cost to count the instructions between the marks.
//
//   cost_probe [MANIFEST LAYOUT SLICE]...    An empty layout or slice is none.
//
// It prints a line for each model: its estimated work, its turns, and their seconds in all and at
// most; or else why it was refused. A mark comes before planning, after it, and after each turn.
#include <chrono>
#include <cstdio>

#include "core/base/status.h"
#include "core/engine/cursor.h"
#include "core/library/weights.h"
#include "core/plan/work.h"
#include "tests/support/requests.h"

extern "C" __attribute__((noinline)) void CostMark() { asm volatile(""); }

namespace sameseed {
namespace {

absl::StatusOr<std::shared_ptr<const Weights>> Open(const char* path, absl::string_view layout,
                                                    absl::string_view slice) {
  OpenOptions options;
  if (!layout.empty()) SAMESEED_RETURN_IF_ERROR(options.Set("layout", layout));
  if (!slice.empty()) SAMESEED_RETURN_IF_ERROR(options.Set("slice", slice));
  SAMESEED_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Load(path));
  return Weights::Open(manifest, options);
}

void Probe(Engine& engine, char** arguments) {
  using Clock = std::chrono::steady_clock;
  static std::vector<uint8_t> buffer(512 << 10);
  CostMark();
  const auto weights = Open(arguments[0], arguments[1], arguments[2]);
  const absl::Span<const Task> tasks =
      weights.ok() ? (*weights)->tasks() : absl::Span<const Task>();
  const uint64_t work = WorkOf(tasks);
  Cursor cursor(tasks, engine.dispatcher(), engine.team(), {.max_bytes = buffer.size()});
  CostMark();
  if (!weights.ok()) {
    std::printf("refused %s\n", std::string(weights.status().message()).c_str());
    return;
  }
  std::vector<Checksum> checksums(tasks.size());
  size_t turns = 0;
  std::chrono::duration<double> all = {};
  std::chrono::duration<double> longest = {};
  for (; !cursor.done(); ++turns) {
    const Clock::time_point start = Clock::now();
    Batch batch = test::Must(cursor.Next());
    if (!batch.Compute(engine.dispatcher(), buffer.data(), nullptr).ok()) std::abort();
    batch.AddTo(absl::MakeSpan(checksums));
    const std::chrono::duration<double> taken = Clock::now() - start;
    all += taken;
    longest = std::max(longest, taken);
    CostMark();
  }
  std::printf("%zu %zu %g %g\n", static_cast<size_t>(work), turns, all.count(), longest.count());
}

}  // namespace
}  // namespace sameseed

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a test fails then.
  const auto engine = sameseed::test::CpuEngine(1);
  for (int i = 1; i + 2 < argc; i += 3) sameseed::Probe(*engine, argv + i);
}
