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

// Calls `visit` with each batch of the tasks. The CPU finds any scales that its pieces need.
absl::Status ForEachBatch(absl::Span<const Task> tasks, Dispatcher& cpu, ThreadTeam& team,
                          absl::FunctionRef<absl::Status(Batch&)> visit) {
  for (Cursor cursor(tasks, cpu, team, {}); !cursor.done();) {
    SAMESEED_ASSIGN_OR_RETURN(Batch batch, cursor.Next());
    SAMESEED_RETURN_IF_ERROR(visit(batch));
  }
  return absl::OkStatus();
}

// A GPU sums its bytes before it stores them, so the bytes that arrive are summed here as well.
absl::Status Check(const KnownAnswer& answer, GpuBackend* gpu, Dispatcher& cpu, ThreadTeam& team) {
  std::vector<Checksum> reported(answer.tasks.size());
  std::vector<uint64_t> delivered(answer.tasks.size());
  std::string bytes;
  SAMESEED_RETURN_IF_ERROR(ForEachBatch(answer.tasks, cpu, team, [&](Batch& batch) {
    for (auto& [task, piece, checksum, receipt] : batch.items) {
      if (piece.range.size() == 0) continue;
      Backend* backend = &cpu.cpu();
      if (gpu != nullptr && GpuBackend::Supports(*piece.task)) backend = gpu;
      bytes.assign(piece.bytes(), 0);
      SAMESEED_RETURN_IF_ERROR(
          backend->Fill(piece, reinterpret_cast<uint8_t*>(bytes.data()), &checksum));
      delivered[task] = Crc64(bytes, delivered[task]);
    }
    batch.AddTo(absl::MakeSpan(reported));
    return absl::OkStatus();
  }));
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
// All have one seed, so that each kernel is launched once for them all.
std::string RequestsForEveryKernel() {
  std::string lines;
  const auto add = [&](const auto&... fields) {
    absl::StrAppend(&lines, "11400714819323198485 81985529216486895 ", fields..., "\n");
  };
  add("0 u32 none [70] [] [] bits");
  add("0 i64 none [3,5] [] [1] constant(-7)");
  const auto inits = {"uniform(-1e-4, 3)", "normal(std=0.02)", "truncated_normal(1, 2)"};
  for (const char* encoding : {"f32 none", "f64 none", "bf16 none", "f16 none", "f8_e4m3fn none",
                               "f8_e5m2fnuz none", "f8_e5m2 dynamic", "f8_e4m3fnuz dynamic:row",
                               "f8_e4m3fn dynamic:block", "f8_e4m3fn compressed:row"}) {
    for (const char* init : inits) {
      add("17179868184 ", encoding, " [4,528] [] [] ", init);
      add("0 ", encoding, " [3,176] [:,16:160] [] ", init);
      add("1 ", encoding, " [3,41] [:,2:39] [] ", init);
    }
    add("0 ", encoding, " [3,7] [] [] normal; log(exp(x) + 1); expm1(x)");
    add("0 ", encoding, " [3,19] [] [1] constant(0.3)");
  }
  for (const char* encoding :
       {"f4_e2m1fn nvfp4", "f4_e2m1fn nvfp4:compressed", "f4_e2m1fn mx:rceil",
        "f8_e4m3fn mx:compressed", "i4 group32:bf16", "i4 group128:f16"}) {
    for (const char* init : inits) {
      add("17179868184 ", encoding, " [4,640] [] [] ", init);
      add("1 ", encoding, " [3,128] [:,8:64] [1] ", init);
    }
    add("0 ", encoding, " [2,128] [] [] normal; exp(x)");
  }
  return lines;
}

// The bytes of each task, at multiples of 16 in one string, and their checksums.
struct Made {
  bool operator==(const Made&) const = default;

  std::string bytes;
  std::vector<Checksum> checksums;
};

// Makes the tasks as RunPipeline would with this GPU, but in one shipment.
absl::Status MakeInOneShipment(absl::Span<const Task> tasks, GpuBackend& gpu, Dispatcher& cpu,
                               ThreadTeam& team, Sink& sink, absl::Span<Checksum> checksums) {
  Batch all;
  SAMESEED_RETURN_IF_ERROR(ForEachBatch(tasks, cpu, team, [&](Batch& batch) {
    all.items.insert(all.items.end(), batch.items.begin(), batch.items.end());
    return absl::OkStatus();
  }));
  std::vector<gpu::Order> orders;
  for (const Batch::Item& item : all.items) {
    if (GpuBackend::Supports(*item.piece.task)) orders.push_back({&item.piece, true});
  }
  SAMESEED_ASSIGN_OR_RETURN(const auto shipment, gpu.Ship(orders, true));
  size_t order = 0;
  for (Batch::Item& item : all.items) {
    uint8_t* const out = sink.Address(item.task) + item.offset();
    SAMESEED_RETURN_IF_ERROR(GpuBackend::Supports(*item.piece.task)
                                 ? shipment->Collect(order++, item.piece, out, &item.checksum)
                                 : cpu.cpu().Fill(item.piece, out, &item.checksum));
  }
  all.AddTo(checksums);
  return absl::OkStatus();
}

absl::Status CheckEveryKernel(GpuBackend& gpu, Dispatcher& cpu, ThreadTeam& team) {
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
  const auto sink_in = [&](Made& made) {
    return MemorySink(addresses_in(reinterpret_cast<uint8_t*>(made.bytes.data())));
  };
  Made expected = blank;
  Made shipped = blank;
  Made in_place = blank;
  MemorySink from_cpu = sink_in(expected);
  MemorySink from_gpu = sink_in(shipped);
  SAMESEED_RETURN_IF_ERROR(
      RunPipeline(tasks, cpu, team, &from_cpu, absl::MakeSpan(expected.checksums), nullptr));
  SAMESEED_RETURN_IF_ERROR(
      MakeInOneShipment(tasks, gpu, cpu, team, from_gpu, absl::MakeSpan(shipped.checksums)));
  SAMESEED_RETURN_IF_ERROR(gpu.OnOwnStream([&](gpu::Queue& queue) -> absl::Status {
    SAMESEED_ASSIGN_OR_RETURN(uint8_t* const memory, queue.Zeros<uint8_t>(offsets.back()));
    const std::vector<uint8_t*> typed = addresses_in(memory);
    const std::vector<void*> addresses(typed.begin(), typed.end());
    SAMESEED_RETURN_IF_ERROR(FillDeviceMemory(tasks, addresses, queue, cpu, team));
    SAMESEED_ASSIGN_OR_RETURN(in_place.checksums, HashDeviceMemory(tasks, addresses, queue));
    return queue.Download(in_place.bytes.data(), memory, in_place.bytes.size());
  }));
  if (shipped == expected && in_place == expected) return absl::OkStatus();
  return absl::DataLossError("its kernels disagree with the CPU");
}

}  // namespace

SelfTestResult SelfTest(const CpuKernels& kernels, GpuBackend* gpu, SelfTestDepth depth) {
  static const auto& answers =
      *new absl::StatusOr<std::vector<KnownAnswer>>(ParseKnownAnswers(KnownAnswersText()));
  const auto start = std::chrono::steady_clock::now();
  SelfTestResult result;
  Dispatcher cpu(kernels, {}, {}, nullptr);
  ThreadTeam team(1);
  result.backend = gpu != nullptr ? gpu->name() : cpu.cpu().name();
  result.status = answers.status();
  const bool quick = depth == SelfTestDepth::kQuick;
  for (size_t i = 0; result.status.ok() && i < answers->size(); ++i) {
    const KnownAnswer& answer = (*answers)[i];
    if (quick && (gpu != nullptr || WorkOf(answer.tasks) > kQuickWork)) continue;
    if (gpu != nullptr && !GpuBackend::Supports(answer.tasks[0])) continue;
    const absl::Status status = Check(answer, gpu, cpu, team);
    if (!status.ok()) result.status = At("known answer " + Quote(answer.line), status);
    if (result.status.ok()) ++result.answers;
  }
  if (gpu != nullptr && result.status.ok()) result.status = CheckEveryKernel(*gpu, cpu, team);
  // No step fails on the CPU, so one that failed has been given wrong bits.
  if (absl::IsInvalidArgument(result.status)) {
    result.status = absl::DataLossError(result.status.message());
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace sameseed
