#include "core/library/samples.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/engine/memory_sink.h"

namespace sameseed {
namespace {

constexpr uint64_t kRun = 32;
constexpr uint64_t kMostPatches = 16;

// Where an edit would show: each patch, the rows that are used for padding, and some places
// between.
std::vector<uint64_t> StartsOf(const Task& task) {
  const uint64_t count = task.range.size();
  const std::vector<Patch> patches = task.values().PatchesIn(task.slice, task.Unpacked(task.range));
  std::vector<uint64_t> starts;
  absl::flat_hash_set<uint32_t> tables;
  for (size_t i = 0; i < patches.size(); i += 1 + patches.size() / kMostPatches) {
    const Source& source = task.values().sources()[patches[i].source];
    if (source.needs_table() &&
        !(source.IsCheapAt(patches[i].map.source) && tables.insert(patches[i].source).second)) {
      continue;
    }
    starts.push_back(patches[i].map.target / task.packing());
  }
  if (task.values().Any(&Source::needs_table)) return starts;
  const uint64_t row = count / task.slice[0].size();
  starts.insert(starts.end(), {row % count, count / 4, count / 2, count / 4 * 3, count - kRun});
  std::sort(starts.begin(), starts.end());
  return starts;
}

// A literal is read whole, since an edit may change one of its values alone.
uint64_t RunLength(const Values& values) {
  uint64_t length = kRun;
  for (const Source& source : values.sources()) {
    if (const auto* literal = std::get_if<init::Literal>(&source.rule)) {
      length = std::max<uint64_t>(length, literal->values->size());
    }
  }
  return length;
}

// A stored scale may be a rounded reciprocal, so the factor that was used is only known very
// nearly.
bool CouldBeScaled(Encoding encoding, float value, float factor, uint32_t code) {
  const auto rounded = [&](float slack) {
    return RoundTo(*Info(encoding.dtype).narrow,
                   format::Scaled(Divides(Info(encoding.scaling).rule), value, factor) * slack);
  };
  return code == rounded(1 - 0x1p-20F) || code == rounded(1 + 0x1p-20F);
}

}  // namespace

Samples SamplesOf(const Task& task) {
  const uint64_t count = task.range.size();
  const bool small = count <= 8 * kRun;
  const uint64_t length = small ? count : RunLength(task.values());
  const bool scaled = task.encoding().scaled();
  const Region scales = scaled ? TaskOf(task.plan, task.slice, Part::kScales).region : Region();
  Samples samples;
  uint64_t reached = 0;
  for (const uint64_t start : small ? std::vector<uint64_t>{0} : StartsOf(task)) {
    const uint64_t end = std::min(start + length, count);
    for (reached = std::max(reached, start); reached < end; reached = samples.values.back().end) {
      const format::GroupRun group = GroupAt(task.grid(), reached * task.packing());
      samples.values.push_back({reached, std::min(end, reached + group.length / task.packing())});
      if (scaled) samples.scales.push_back(Runs(scales.shape, scales.slice).GlobalOf(group.group));
    }
  }
  return samples;
}

absl::StatusOr<bool> SamplesAgree(const Task& task, const Samples& samples,
                                  absl::Span<const uint8_t> bytes, absl::Span<const uint8_t> scales,
                                  Engine& engine) {
  const Encoding encoding = task.encoding();
  std::vector<Task> tasks(samples.values.size(), task);
  if (encoding.scaled()) {
    SAMESEED_ASSIGN_OR_RETURN(Plan unscaled, task.plan->Encoded({Dtype::kF32}));
    tasks.assign(tasks.size(), TaskOf(std::make_shared<Plan>(std::move(unscaled)), task.slice));
  }
  uint64_t elements = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    tasks[i].range = task.Unpacked(samples.values[i]);
    elements += samples.values[i].size();
  }
  const uint64_t scale_size = BytesOf(Info(encoding.scaling).dtype, 1);
  const uint64_t global_size = encoding.has_global_scale() ? sizeof(float) : 0;
  if (bytes.size() != task.BytesOf(elements) ||
      scales.size() != samples.scales.size() * scale_size + global_size) {
    return absl::InternalError("what was read is not the size of the samples");
  }
  std::vector<uint8_t> made(BytesOf(tasks));
  std::vector<uint8_t*> addresses = {made.data()};
  for (const Task& sample : tasks) addresses.push_back(addresses.back() + sample.bytes());
  MemorySink sink(addresses);
  SAMESEED_RETURN_IF_ERROR(engine.Fill(tasks, sink, nullptr));
  if (!encoding.scaled()) return made == bytes;
  return InDefaultFloatEnvironment([&] {
    const auto global = static_cast<float>(
        global_size == 0 ? 1 : DecodeElement(Dtype::kF32, scales.last(global_size).data()));
    uint64_t index = 0;
    for (size_t i = 0; i < tasks.size(); ++i) {
      uint32_t stored = 0;
      std::memcpy(&stored, &scales[i * scale_size], scale_size);
      const float factor = FactorOf(Info(encoding.scaling).rule, stored, global);
      for (const uint64_t end = index + tasks[i].range.size(); index < end; ++index) {
        const auto value = static_cast<float>(DecodeElement(Dtype::kF32, made.data(), index));
        const uint32_t code = task.packing() == 1 ? bytes[index] : NibbleAt(bytes.data(), index);
        if (!CouldBeScaled(encoding, value, factor, code)) return false;
      }
    }
    return true;
  });
}

}  // namespace sameseed
