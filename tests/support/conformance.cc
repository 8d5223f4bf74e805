#include "tests/support/conformance.h"

#include <lzma.h>

#include <algorithm>

#include "core/base/status.h"
#include "core/engine/known_answers.h"
#include "tests/support/dice.h"
#include "tests/support/random_layouts.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

absl::Status Wrong(absl::string_view what, const Task& task) {
  const TensorSpec& spec = task.plan->spec();
  return absl::InternalError(absl::StrCat(
      "wrong ", what, task.part != Part::kValues ? " of the scales" : "", " for ",
      FormatResolved(spec.init), " ", Info(spec.dtype).name, " ", Name(spec.scaling), " ",
      FormatShape(spec.shape), "[", FormatSlice(task.slice), "] at offset ", spec.sequence.offset));
}

std::vector<Task> AnyTasks(uint64_t seed, int count) {
  Dice dice(seed);
  std::vector<Task> tasks;
  for (int i = 0; i < count; ++i) {
    const std::shared_ptr<const Plan> plan = dice.AnyPlan();
    AppendTasks(plan, dice.AnySlice(*plan), dice.Below(10) > 0, tasks);
  }
  return tasks;
}

// The tasks must give what the reference does for `equals`.
absl::Status CheckTasks(Generator& generator, const std::vector<Task>& tasks,
                        const std::vector<Task>& equals) {
  SAMESEED_ASSIGN_OR_RETURN(const Made in_place, Make(generator, tasks));
  SAMESEED_ASSIGN_OR_RETURN(const Made in_order, Make(generator, tasks, /*ordered=*/true));
  SAMESEED_ASSIGN_OR_RETURN(const auto hashed, generator.Generate(tasks, nullptr, nullptr));
  for (size_t i = 0; i < tasks.size(); ++i) {
    const reference::Bytes bytes = reference::BytesOf(equals[i]);
    if (in_place.bytes[i] != bytes || in_order.bytes[i] != bytes) return Wrong("bytes", tasks[i]);
    const Checksum checksum = reference::ChecksumOf(tasks[i].region, bytes);
    if (in_place.checksums[i] != checksum || in_order.checksums[i] != checksum ||
        hashed[i] != checksum) {
      return Wrong("checksum", tasks[i]);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckKnownAnswers(Generator& generator) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<KnownAnswer> answers,
                            ParseKnownAnswers(KnownAnswersText()));
  for (const KnownAnswer& answer : answers) {
    SAMESEED_ASSIGN_OR_RETURN(const Made made, Make(generator, answer.tasks));
    SAMESEED_ASSIGN_OR_RETURN(const auto hashed,
                              generator.Generate(answer.tasks, nullptr, nullptr));
    if (made.checksums != answer.checksums || hashed != answer.checksums) {
      return absl::InternalError("wrong checksums for " + answer.line);
    }
    for (size_t i = 0; i < made.bytes.size(); ++i) {
      if (lzma_crc64(made.bytes[i].data(), made.bytes[i].size(), 0) == answer.checksums[i].crc64)
        continue;
      return absl::InternalError("wrong bytes for " + answer.line);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRandomSlices(Generator& generator, uint64_t seed, int count) {
  const std::vector<Task> tasks = AnyTasks(seed, count);
  return CheckTasks(generator, tasks, tasks);
}

absl::Status CheckRandomLayouts(Generator& generator, uint64_t seed, int count) {
  Dice dice(seed);
  std::vector<Task> tasks;
  std::vector<Task> equals;
  for (int i = 0; i < count; ++i) {
    const RandomLayout layout = i % 2 == 0 ? AnyLayout(dice) : AnyTransposition(dice);
    const Shape& shape = layout.literal->shape();
    const Slice slice = i % 4 == 1 ? Whole(shape) : dice.AnySlice(*layout.literal);
    AppendTasks(layout.arranged, slice, true, tasks);
    AppendTasks(layout.literal, slice, true, equals);
  }
  return CheckTasks(generator, tasks, equals);
}

absl::Status CheckDeviceMemory(Engine& engine, const Hardware& hardware, gpu::Id id, uint64_t seed,
                               int count) {
  constexpr uint8_t kUntouched = 0xA5;
  std::vector<Task> tasks = AnyTasks(seed, count);
  Dice dice(seed);
  reference::Bytes expected;
  std::vector<size_t> offsets;
  std::vector<Checksum> checksums;
  for (const Task& task : tasks) {
    const reference::Bytes bytes = reference::BytesOf(task);
    checksums.push_back(reference::ChecksumOf(task.region, bytes));
    offsets.push_back(expected.size() / 16 * 16 + 32 + (dice.Below(3) == 0 ? dice.Below(16) : 0));
    expected.resize(offsets.back(), kUntouched);
    expected.insert(expected.end(), bytes.begin(), bytes.end());
  }
  expected.resize(expected.size() + 32, kUntouched);

  reference::Bytes actual(expected.size(), kUntouched);
  SAMESEED_ASSIGN_OR_RETURN(const auto gpu, hardware.OpenGpu(id));
  gpu::Queue queue = gpu->QueueOn(nullptr);
  SAMESEED_ASSIGN_OR_RETURN(uint8_t* const memory, queue.Upload(actual.data(), actual.size()));
  std::vector<void*> addresses(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) addresses[i] = memory + offsets[i];
  SAMESEED_RETURN_IF_ERROR(engine.FillDevice(tasks, addresses, id, nullptr));
  SAMESEED_ASSIGN_OR_RETURN(const auto hashed, engine.HashDevice(tasks, addresses, id, nullptr));
  SAMESEED_RETURN_IF_ERROR(queue.Download(actual.data(), memory, actual.size()));
  const size_t same = std::ranges::mismatch(actual, expected).in1 - actual.begin();
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (same < offsets[i] + tasks[i].bytes() + 16) return Wrong("bytes in or around", tasks[i]);
    if (hashed[i] != checksums[i]) return Wrong("checksum of memory", tasks[i]);
  }
  return absl::OkStatus();
}

absl::Status CheckRandomPartitions(Generator& generator, uint64_t seed, int count) {
  Dice dice(seed);
  for (int i = 0; i < count; ++i) {
    const std::shared_ptr<const Plan> plan = dice.AnyPlan();
    std::vector<Task> tasks;
    AppendTasks(plan, Whole(plan->shape()), true, tasks);
    const size_t outputs = tasks.size();
    for (const Slice& part : dice.AnyPartition(plan->shape()))
      AppendTasks(plan, Dice::OnBytes(*plan, part), true, tasks);
    SAMESEED_ASSIGN_OR_RETURN(const auto checksums, generator.Generate(tasks, nullptr, nullptr));
    for (size_t output = 0; output < outputs; ++output) {
      uint64_t sum = 0;
      for (size_t k = outputs + output; k < tasks.size(); k += outputs) sum ^= checksums[k].share;
      if (sum != checksums[output].crc64) return Wrong("sum of shares", tasks[output]);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckStatistics(Generator& generator, uint64_t seed, int count) {
  std::vector<Task> tasks = AnyTasks(seed, count);
  tasks.push_back(Tasks(Spec("normal(1000, 0.001)", {700, 1000}))[0]);
  SAMESEED_ASSIGN_OR_RETURN(const auto expected, CpuEngine(1)->Measure(tasks, 17, nullptr));
  SAMESEED_ASSIGN_OR_RETURN(const auto actual, generator.Measure(tasks, 17, nullptr));
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (actual[i] != expected[i]) return Wrong("statistics", tasks[i]);
  }
  return absl::OkStatus();
}

}  // namespace sameseed::test
