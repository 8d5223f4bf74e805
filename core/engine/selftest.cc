#include "core/engine/selftest.h"

#include <chrono>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/cursor.h"
#include "core/engine/device_memory.h"
#include "core/engine/known_answers.h"
#include "core/engine/memory_sink.h"
#include "core/engine/pipeline.h"
#include "core/plan/work.h"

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
      return absl::DataLossError(absl::StrCat("got ", FormatCrc(got), ", not ", FormatCrc(wanted)));
    }
  }
  return absl::OkStatus();
}

// Requests that between them reach every GPU kernel: whole, with a carry in Philox's counter; as
// aligned columns; and out of alignment. The CPU, which has passed its own test, gives the answers.
std::string RequestsForEveryKernel() {
  std::string lines = "3 4 0 u32 none [70] [] [] bits\n0 0 0 i64 none [3,5] [] [1] constant(-7)\n";
  for (const char* encoding : {"f32 none", "f64 none", "bf16 none", "f16 none", "f8_e4m3fn none",
                               "f8_e5m2fnuz none", "f8_e5m2 dynamic", "f8_e4m3fnuz dynamic:row",
                               "f8_e4m3fn dynamic:block", "f8_e4m3fn compressed:row"}) {
    for (const char* init : {"uniform(-1e-4, 3)", "normal(std=0.02)", "truncated_normal(1, 2)"}) {
      absl::StrAppend(&lines, "3 4 17179868184 ", encoding, " [4,528] [] [] ", init, "\n",  //
                      "3 4 0 ", encoding, " [3,176] [:,16:160] [] ", init, "\n",            //
                      "3 4 1 ", encoding, " [3,41] [:,2:39] [] ", init, "\n");
    }
    absl::StrAppend(&lines, "3 4 0 ", encoding, " [3,7] [] [] normal; log(exp(x) + 1); expm1(x)\n",
                    "3 4 0 ", encoding, " [3,19] [] [1] constant(0.3)\n");
  }
  for (const char* encoding : {"f4_e2m1fn nvfp4", "f4_e2m1fn nvfp4:compressed",
                               "f4_e2m1fn mx:rceil", "f8_e4m3fn mx:compressed"}) {
    for (const char* init :
         {"uniform(-1e-4, 3)", "normal(std=0.02)", "truncated_normal(1, 2)", "normal; exp(x)"}) {
      absl::StrAppend(&lines, "3 4 17179868184 ", encoding, " [4,544] [] [] ", init, "\n",  //
                      "3 4 1 ", encoding, " [3,64] [:,2:58] [1] ", init, "\n");
    }
  }
  for (const char* encoding : {"i4 group32:bf16", "i4 group128:f16"}) {
    absl::StrAppend(&lines, "3 4 0 ", encoding, " [2,640] [] [] normal(std=0.02)\n",  //
                    "3 4 1 ", encoding, " [3,128] [:,8:64] [1] uniform(-1, 3)\n");
  }
  return lines;
}

// The bytes of each task, at multiples of 16 in one string, and their checksums.
struct Made {
  bool operator==(const Made&) const = default;

  std::string bytes;
  std::vector<Checksum> checksums;
};

absl::Status CheckEveryKernel(const CpuKernels& kernels, GpuBackend& gpu, Dispatcher& dispatcher,
                              ThreadTeam& team) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<KnownAnswer> requests,
                            ParseKnownAnswers(RequestsForEveryKernel()));
  std::vector<Task> tasks;
  std::vector<size_t> offsets = {0};
  for (const KnownAnswer& request : requests) {
    for (const Task& task : request.tasks) {
      tasks.push_back(task);
      offsets.push_back(offsets.back() + CeilDivide(task.bytes(), 16) * 16);
    }
  }
  const auto addresses_in = [&]<typename T>(T* start) {
    std::vector<T*> addresses(tasks.size());
    for (size_t i = 0; i < tasks.size(); ++i) addresses[i] = start + offsets[i];
    return addresses;
  };
  const Made blank = {std::string(offsets.back(), 0), std::vector<Checksum>(tasks.size())};
  const auto make = [&](Dispatcher& with, Made& made) {
    MemorySink sink(addresses_in(reinterpret_cast<uint8_t*>(made.bytes.data())));
    return RunPipeline(tasks, with, team, &sink, absl::MakeSpan(made.checksums), nullptr);
  };
  Dispatcher cpu(kernels, {}, {}, nullptr);
  Made expected = blank;
  Made through_the_host = blank;
  Made in_place = blank;
  SAMESEED_RETURN_IF_ERROR(make(cpu, expected));
  SAMESEED_RETURN_IF_ERROR(make(dispatcher, through_the_host));
  SAMESEED_RETURN_IF_ERROR(gpu.OnOwnStream([&](gpu::Queue& queue) -> absl::Status {
    SAMESEED_ASSIGN_OR_RETURN(uint8_t* const memory, queue.Zeros<uint8_t>(offsets.back()));
    const std::vector<uint8_t*> typed = addresses_in(memory);
    const std::vector<void*> addresses(typed.begin(), typed.end());
    SAMESEED_RETURN_IF_ERROR(FillDeviceMemory(tasks, addresses, queue, cpu, team));
    SAMESEED_ASSIGN_OR_RETURN(in_place.checksums, HashDeviceMemory(tasks, addresses, queue));
    return queue.Download(in_place.bytes.data(), memory, in_place.bytes.size());
  }));
  if (through_the_host == expected && in_place == expected) return absl::OkStatus();
  return absl::DataLossError("its kernels disagree with the CPU");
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
  if (gpu != nullptr && result.status.ok()) {
    const absl::Status status = CheckEveryKernel(kernels, *gpu, dispatcher, team);
    result.status.Update(status);
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace sameseed
