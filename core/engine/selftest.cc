#include "core/engine/selftest.h"

#include <chrono>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/cursor.h"
#include "core/engine/known_answers.h"

namespace sameseed {
namespace {

constexpr uint64_t kQuickWork = 50000;

// A GPU sums its bytes before it stores them, so the bytes that arrive are summed here as well.
absl::Status Check(const KnownAnswer& answer, Dispatcher& dispatcher, ThreadTeam& team) {
  std::vector<Checksum> reported(answer.tasks.size());
  std::vector<uint64_t> delivered(answer.tasks.size());
  std::string bytes;
  for (Cursor cursor(answer.tasks, dispatcher, team, {}); !cursor.done();) {
    SAMESEED_ASSIGN_OR_RETURN(Batch batch, cursor.Next());
    bytes.assign(batch.bytes, 0);
    SAMESEED_RETURN_IF_ERROR(
        batch.Compute(dispatcher, reinterpret_cast<uint8_t*>(bytes.data()), nullptr, true));
    batch.AddTo(absl::MakeSpan(reported));
    absl::string_view rest = bytes;
    for (const Batch::Item& item : batch.items) {
      delivered[item.task] = Crc64(rest.substr(0, item.piece.bytes()), delivered[item.task]);
      rest.remove_prefix(item.piece.bytes());
    }
  }
  if (answer.checksums.size() != reported.size()) return absl::InternalError("it has no checksum");
  for (size_t i = 0; i < reported.size(); ++i) {
    const Checksum& known = answer.checksums[i];
    for (const auto& [got, wanted] :
         {std::pair(delivered[i], known.crc64), std::pair(reported[i].crc64, known.crc64),
          std::pair(reported[i].share, known.share)}) {
      if (got == wanted) continue;
      return absl::InternalError(absl::StrCat("got ", FormatCrc(got), ", not ", FormatCrc(wanted)));
    }
  }
  return absl::OkStatus();
}

}  // namespace

SelfTestResult SelfTest(const CpuKernels& kernels, const std::shared_ptr<GpuBackend>& gpu,
                        SelfTestDepth depth) {
  static const auto& answers =
      *new absl::StatusOr<std::vector<KnownAnswer>>(ParseKnownAnswers(KnownAnswersText()));
  const auto start = std::chrono::steady_clock::now();
  SelfTestResult result;
  std::vector<std::shared_ptr<GpuBackend>> gpus;
  if (gpu != nullptr) gpus.push_back(gpu);
  Dispatcher dispatcher(kernels, gpus, {}, [&](const std::string& gpu_error) {
    result.status = absl::InternalError(gpu_error);
  });
  ThreadTeam team(1);
  result.backend = gpu != nullptr ? gpu->name() : dispatcher.cpu().name();
  result.status = answers.status();
  for (size_t i = 0; result.status.ok() && i < answers->size(); ++i) {
    const KnownAnswer& answer = (*answers)[i];
    if (depth == SelfTestDepth::kQuick && WorkOf(answer.tasks) > kQuickWork) continue;
    if (gpu != nullptr && !gpu->Supports(answer.tasks[0])) continue;
    const absl::Status status = Check(answer, dispatcher, team);
    if (!status.ok()) result.status = At("known answer " + Quote(answer.line), status);
    if (result.status.ok()) ++result.answers;
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace sameseed
