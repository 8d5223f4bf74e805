#include "core/check/surveyor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/memory_sink.h"
#include "core/index/runs.h"

namespace sameseed {
namespace {

constexpr uint64_t kChunk = 1 << 16;
constexpr size_t kChunksAtOnce = 256;
constexpr size_t kMarks = 64;  // For a whole tensor. Its shards share them.
constexpr size_t kLongestRun = 256;

template <typename T>
absl::string_view BytesIn(absl::Span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

std::vector<double> Decoded(Dtype dtype, const std::vector<uint8_t>& bytes) {
  std::vector<double> values(ElementsIn(dtype, bytes.size()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = DecodeElement(dtype, bytes.data(), i);
  return values;
}

// The plan before any rounding or scaling.
absl::StatusOr<std::shared_ptr<const Plan>> Unrounded(const Plan& plan) {
  const Dtype dtype = plan.encoding().exact() ? plan.encoding().dtype : Dtype::kF32;
  SAMESEED_ASSIGN_OR_RETURN(Plan wide, plan.Encoded({dtype}));
  return std::make_shared<const Plan>(std::move(wide));
}

// Where a wholly random source begins to draw.
format::Sequence FirstWordOf(const Source& source) {
  if (!source.needs_table()) return source.sequence;
  const Patch first = source.input->PatchesIn(Whole(source.input->shape()), {0, 1})[0];
  format::Sequence sequence = FirstWordOf(source.input->sources()[first.source]);
  sequence.offset += first.map.source;
  return sequence;
}

// Keeps the f32 elements at some rising indices.
class SamplingSink final : public Sink {
 public:
  explicit SamplingSink(std::vector<uint64_t> indices)
      : indices_(std::move(indices)), values_(indices_.size()) {}

  absl::Status Write(size_t /*task*/, uint64_t offset, absl::Span<const uint8_t> bytes) override {
    const uint64_t first = offset / sizeof(float);
    for (auto at = std::ranges::lower_bound(indices_, first);
         at != indices_.end() && (*at - first) * sizeof(float) < bytes.size(); ++at) {
      values_[at - indices_.begin()] = DecodeElement(Dtype::kF32, bytes.data(), *at - first);
    }
    return absl::OkStatus();
  }

  const std::vector<double>& values() const { return values_; }

 private:
  const std::vector<uint64_t> indices_;
  std::vector<double> values_;
};

// Some of our own values of one source, spread evenly over the elements that it gives.
absl::StatusOr<std::vector<double>> SampleOf(const Plan& plan, uint32_t source,
                                             const Context& context) {
  std::vector<Patch> patches = plan.values().patches();
  std::erase_if(patches, [&](const Patch& patch) { return patch.source != source; });
  uint64_t total = 0;
  for (const Patch& patch : patches) total += patch.map.size();
  const uint64_t stride = (total / Expectation::kPoints) | 1;
  std::vector<uint64_t> indices;
  uint64_t next = 0;
  for (const Patch& patch : patches) {
    const Runs targets(patch.map.Inverse());
    for (; next < patch.map.size(); next += stride) indices.push_back(targets.GlobalOf(next));
    next -= patch.map.size();
  }
  std::ranges::sort(indices);
  SamplingSink sink(std::move(indices));
  SAMESEED_ASSIGN_OR_RETURN(const auto wide, Unrounded(plan));
  SAMESEED_RETURN_IF_ERROR(
      context.cpu.Fill({TaskOf(wide, Whole(plan.shape()))}, sink, context.progress("sampling")));
  return sink.values();
}

// Surveys the chunks of one slice. Thread-safe.
class ChunkReader {
 public:
  struct Setting {
    std::shared_ptr<const Plan> plan;  // Unrounded.
    Precision precision;
    std::vector<const Expectation*> expectations;  // By source; null for one that is not random.
    double run_entropy;
    size_t marks;
  };

  ChunkReader(Setting setting, const Region& region)
      : setting_(std::move(setting)), region_(region), runs_(region.shape, region.slice) {}

  absl::Status Read(Range range, const Surveyor::Reader& read, Engine& engine, Survey& out) const {
    std::vector<uint8_t> bytes(BytesOf(region_.dtype, range.size()));
    SAMESEED_RETURN_IF_ERROR(read(range, bytes.data()));
    out.checksum = Crc64(BytesIn<uint8_t>(bytes), range.begin);
    const std::vector<double> values = Decoded(region_.dtype, bytes);
    std::vector<double> right;
    for (const Patch& patch : setting_.plan->values().PatchesIn(region_.slice, range)) {
      const Runs targets(patch.map.Inverse());
      const std::vector<double> found = Gathered(values, targets, patch.map.size(), range);
      out.tallies[patch.source].count += found.size();
      if (setting_.expectations[patch.source] != nullptr) {
        NoteRandom(patch, targets, found, out);
        continue;
      }
      if (right.empty()) {
        SAMESEED_ASSIGN_OR_RETURN(right, Generated(range, engine));
      }
      NoteFixed(patch, targets, found, Gathered(right, targets, found.size(), range), out);
    }
    KeepLeast(setting_.marks, out.marks);
    return absl::OkStatus();
  }

 private:
  static std::vector<double> Gathered(const std::vector<double>& chunk, const Runs& targets,
                                      uint64_t count, Range range) {
    std::vector<double> values;
    values.reserve(count);
    for (RunWalker walker(targets, 0); values.size() < count;) {
      const Range run = walker.Next(count - values.size());
      const double* first = chunk.data() + (run.begin - range.begin);
      values.insert(values.end(), first, first + run.size());
    }
    return values;
  }

  absl::StatusOr<std::vector<double>> Generated(Range range, Engine& engine) const {
    Task task = TaskOf(setting_.plan, region_.slice);
    task.range = range;
    std::vector<uint8_t> bytes(task.bytes());
    MemorySink sink({bytes.data()});
    SAMESEED_RETURN_IF_ERROR(engine.Fill({task}, sink, nullptr));
    return Decoded(task.region.dtype, bytes);
  }

  // Whole numbers must be exact. Any other may have been computed, with other rounding.
  void NoteFixed(const Patch& patch, const Runs& targets, const std::vector<double>& found,
                 const std::vector<double>& right, Survey& out) const {
    double greatest = 0;
    bool is_whole = true;
    for (const double value : right) {
      greatest = std::max(greatest, std::abs(value));
      is_whole = is_whole && value == std::trunc(value);
    }
    const Precision& precision = setting_.precision;
    const bool is_exact =
        Info(region_.dtype).is_integer() || (is_whole && precision.StepAt(greatest) < 1);
    // In a table such as a sinusoid's, a small value has the error of the large ones.
    const double floor = 8 * Precision::Of(Dtype::kF32, Dtype::kF32).StepAt(greatest);
    Tally& tally = out.tallies[patch.source];
    for (size_t i = 0; i < found.size(); ++i) {
      const double allowed = is_exact ? 0 : std::max(floor, 1.5 * precision.StepAt(right[i]));
      if (!(std::abs(found[i] - right[i]) <= allowed))
        tally.AddMisfit(runs_.GlobalOf(targets.GlobalOf(i)), found[i], right[i]);
    }
  }

  void NoteRandom(const Patch& patch, const Runs& targets, const std::vector<double>& found,
                  Survey& out) const {
    const Expectation& expectation = *setting_.expectations[patch.source];
    Tally& tally = out.tallies[patch.source];
    const double least = expectation.least();
    const double most = expectation.most();
    const double mean = expectation.mean();
    std::vector<double> finite;
    finite.reserve(found.size());
    for (size_t i = 0; i < found.size(); ++i) {
      const double value = found[i];
      if (std::isfinite(value)) finite.push_back(value);
      if (!std::isfinite(value) || value < least || value > most)
        tally.AddMisfit(runs_.GlobalOf(targets.GlobalOf(i)), value, 0);
    }
    double sum = 0;
    double sum_of_squares = 0;
    for (const double value : finite) {
      sum += value - mean;
      sum_of_squares += (value - mean) * (value - mean);
    }
    tally.finite += finite.size();
    tally.sum += sum;
    tally.sum_of_squares += sum_of_squares;
    expectation.Add(finite, tally.features);
    const Source& source = setting_.plan->values().sources()[patch.source];
    if (!IsWhollyRandom(source) || setting_.run_entropy > expectation.entropy() * kLongestRun)
      return;
    const auto length =
        static_cast<size_t>(std::ceil(setting_.run_entropy / expectation.entropy()));
    const format::Sequence sequence = FirstWordOf(source);
    const Runs sources(patch.map);
    for (const auto& [rank, at] : LeastRuns(found, length, setting_.marks)) {
      const std::array<uint64_t, 3> origin = {sequence.seed, sequence.stream,
                                              sequence.offset + sources.GlobalOf(at)};
      out.marks.push_back({rank, Crc64(BytesIn(absl::MakeConstSpan(found).subspan(at, length))),
                           Crc64(BytesIn<uint64_t>(origin)), runs_.GlobalOf(targets.GlobalOf(at))});
    }
  }

  const Setting setting_;
  const Region& region_;
  const Runs runs_;
};

}  // namespace

Precision PrecisionOf(const Plan& plan, Dtype dtype) {
  // A scaled tensor is audited only before it is quantized.
  return Precision::Of(dtype, plan.encoding().scaled() ? dtype : plan.encoding().dtype);
}

bool IsWhollyRandom(const Source& source) {
  if (!source.needs_table()) return source.distribution() != nullptr;
  return std::ranges::all_of(source.input->sources(), IsWhollyRandom);
}

Surveyor::Surveyor(std::shared_ptr<const Weights> weights) : weights_(std::move(weights)) {
  absl::flat_hash_set<const Plan*> chosen;
  double elements = 1;
  for (const Selection::Origin& origin : weights_->selection().origins) {
    if (chosen.insert(origin.tensor->plan.get()).second)
      elements += static_cast<double>(Elements(origin.tensor->plan->shape()));
  }
  for (const Model::Tensor& tensor : weights_->model().tensors) {
    if (chosen.contains(tensor.plan.get())) plans_.emplace(tensor.name, tensor.plan);
  }
  // Among all pairs of runs, two are then equal by chance in under one model in 100,000.
  run_entropy_ = 2 * std::log2(elements) + 16;
}

std::shared_ptr<const Plan> Surveyor::PlanOf(absl::string_view name) const {
  const auto found = plans_.find(name);
  return found == plans_.end() ? nullptr : found->second;
}

absl::StatusOr<const Expectation*> Surveyor::Expect(const Plan& plan, uint32_t source, Dtype dtype,
                                                    const Context& context) {
  const Source& of = plan.values().sources()[source];
  const Precision precision = PrecisionOf(plan, dtype);
  std::string key(BytesIn<Precision>({precision}));
  if (of.distribution() == nullptr) {
    absl::StrAppend(&key, "sample ", source, " ", plan.name());
  } else {
    absl::StrAppend(&key, "distribution ", BytesIn<format::Distribution>({*of.distribution()}));
    for (const format::Program& step : of.steps) {
      for (const auto& [op, constant] : step)
        absl::StrAppend(&key, static_cast<int>(op), " ", BytesIn<double>({constant}));
      key += ";";
    }
  }
  if (const auto found = expectations_.find(key); found != expectations_.end())
    return &found->second;
  std::vector<double> sample;
  if (of.distribution() == nullptr) {
    SAMESEED_ASSIGN_OR_RETURN(sample, SampleOf(plan, source, context));
  }
  const auto make = [&] {
    return of.distribution() != nullptr ? Expectation::OfDistribution(of, precision)
                                        : Expectation::OfSample(sample, precision);
  };
  return &expectations_.emplace(key, InDefaultFloatEnvironment(make)).first->second;
}

absl::StatusOr<Survey> Surveyor::Look(std::string name, std::string holder, const Region& region,
                                      const Reader& read, const Context& context) {
  Survey survey = {std::move(name), std::move(holder), region};
  const std::shared_ptr<const Plan> plan = PlanOf(survey.name);
  if (plan != nullptr && plan->encoding().scaled() &&
      (Info(region.dtype).bits <= 8 || region.dtype == Dtype::kI32)) {
    return BadInput(Label(survey.name), ": is quantized, and an audit reads only plain values; ",
                    "audit the weights before they are quantized, or choose other tensors");
  }
  const uint64_t count = Elements(region.slice);
  if (plan == nullptr || plan->shape() != region.shape || count == 0) return survey;

  ChunkReader::Setting setting = {.run_entropy = run_entropy_};
  SAMESEED_ASSIGN_OR_RETURN(setting.plan, Unrounded(*plan));
  setting.precision = PrecisionOf(*plan, region.dtype);
  setting.marks = std::max<size_t>(2, kMarks / (Elements(region.shape) / count));
  const Values::Sources& sources = plan->values().sources();
  setting.expectations.resize(sources.size());
  for (uint32_t source = 0; source < sources.size(); ++source) {
    if (!sources[source].draws_words()) continue;
    SAMESEED_ASSIGN_OR_RETURN(setting.expectations[source],
                              Expect(*plan, source, region.dtype, context));
  }
  const size_t marks = setting.marks;
  const ChunkReader reader(std::move(setting), region);
  const Progress progress = context.progress("auditing");
  for (uint64_t first = 0; first < count; first += kChunk * kChunksAtOnce) {
    std::vector<Survey> chunks(
        std::min<size_t>(kChunksAtOnce, (count - first + kChunk - 1) / kChunk));
    SAMESEED_RETURN_IF_ERROR(context.cpu.team().ForEach(chunks.size(), [&](size_t i) {
      const uint64_t begin = first + i * kChunk;
      return reader.Read({begin, std::min(count, begin + kChunk)}, read, context.cpu, chunks[i]);
    }));
    for (const Survey& chunk : chunks) {
      survey.checksum = Crc64(BytesIn<uint64_t>({chunk.checksum}), survey.checksum);
      for (const auto& [source, tally] : chunk.tallies) survey.tallies[source].Add(tally);
      survey.marks.insert(survey.marks.end(), chunk.marks.begin(), chunk.marks.end());
    }
    KeepLeast(marks, survey.marks);
    if (progress) SAMESEED_RETURN_IF_ERROR(progress(BytesOf(region.dtype, first), region.bytes()));
  }
  return survey;
}

}  // namespace sameseed
