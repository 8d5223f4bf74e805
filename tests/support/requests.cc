#include "tests/support/requests.h"

#include "core/base/status.h"
#include "core/engine/memory_sink.h"

namespace sameseed::test {
namespace {

class OrderedSink final : public Sink {
 public:
  explicit OrderedSink(std::vector<reference::Bytes>& bytes) : bytes_(bytes) {}

  bool ordered() const override { return true; }
  absl::Status Write(size_t task, uint64_t offset, absl::Span<const uint8_t> bytes) override {
    if (task < std::exchange(last_task_, task) || offset != bytes_[task].size()) {
      return absl::InternalError("written out of order");
    }
    bytes_[task].insert(bytes_[task].end(), bytes.begin(), bytes.end());
    return absl::OkStatus();
  }

 private:
  std::vector<reference::Bytes>& bytes_;
  size_t last_task_ = 0;
};

}  // namespace

TensorSpec Spec(absl::string_view init, Shape shape, Dtype dtype, uint64_t seed) {
  TensorSpec spec;
  spec.init = Must(ParseInitializer(init));
  spec.shape = std::move(shape);
  spec.dtype = dtype;
  spec.sequence.seed = seed;
  return spec;
}

format::Distribution DistributionOf(const TensorSpec& spec) {
  return *Must(Plan::Make(spec)).values().sources()[0].distribution();
}

std::vector<Task> Tasks(TensorSpec spec, absl::string_view slice) {
  const auto plan = std::make_shared<Plan>(Must(Plan::Make(std::move(spec))));
  std::vector<Task> tasks;
  AppendTasks(plan, Must(Must(SlicePattern::Parse(slice)).Of(plan->shape())), true, tasks);
  return tasks;
}

std::unique_ptr<Engine> CpuEngine(int threads, absl::string_view target) {
  return Must(Engine::Create(
      {.device = DeviceChoice::kCpu, .threads = threads, .cpu_target = std::string(target)}));
}

absl::StatusOr<Made> Make(Generator& generator, const std::vector<Task>& tasks, bool ordered) {
  Made made;
  made.bytes.resize(tasks.size());
  std::vector<uint8_t*> addresses;
  for (size_t i = 0; i < tasks.size() && !ordered; ++i) {
    made.bytes[i].assign(tasks[i].bytes(), 0xA5);
    addresses.push_back(made.bytes[i].data());
  }
  OrderedSink in_order(made.bytes);
  MemorySink in_place(addresses);
  Sink* sink = ordered ? static_cast<Sink*>(&in_order) : &in_place;
  SAMESEED_ASSIGN_OR_RETURN(made.checksums, generator.Generate(tasks, sink, nullptr));
  return made;
}

std::vector<double> Decoded(const std::vector<Task>& tasks) {
  const reference::Bytes bytes = Must(Make(*CpuEngine(), tasks)).bytes[0];
  std::vector<double> values(tasks[0].range.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = DecodeElement(tasks[0].region.dtype, bytes.data(), i);
  }
  return values;
}

}  // namespace sameseed::test
