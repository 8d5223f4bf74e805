// How a caller's GPU memory is filled: launches and errors. The conformance suite has the
// bits.
#include <gmock/gmock.h>

#include "core/backend/gpu/cutting.h"
#include "core/backend/gpu/kernels.h"
#include "core/backend/gpu/narrowing.h"
#include "core/syntax/expression.h"
#include "tests/support/host_device.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

using testing::HasSubstr;

TensorSpec WithStep(TensorSpec spec, const char* step) {
  spec.steps = SharedList<format::Program>({Must(ParseStep(step))});
  return spec;
}

class DeviceMemory : public testing::Test {
 protected:
  // Fills each spec's tasks this many times over, and checks the bytes.
  absl::Status Fill(const std::vector<TensorSpec>& specs, int copies) {
    std::vector<Task> tasks;
    for (int copy = 0; copy < copies; ++copy) {
      for (TensorSpec spec : specs) {
        spec.sequence.stream = copy;
        for (const Task& task : Tasks(spec)) tasks.push_back(task);
      }
    }
    std::vector<reference::Bytes> memory(tasks.size());
    std::vector<void*> addresses(tasks.size());
    for (size_t i = 0; i < tasks.size(); ++i) {
      memory[i].resize(tasks[i].bytes());
      addresses[i] = memory[i].data();
    }
    gpu_->launches = 0;
    absl::Status status = engine_->FillDevice(tasks, addresses, 0, nullptr);
    for (size_t i = 0; i < tasks.size() && status.ok(); ++i) {
      EXPECT_TRUE(memory[i] == reference::BytesOf(tasks[i])) << i;
    }
    return status;
  }

  void SetUp() override { ASSERT_EQ(engine_->CheckDevice(0), absl::OkStatus()); }

  const std::shared_ptr<HostGpu> gpu_ = std::make_shared<HostGpu>();
  const std::unique_ptr<Engine> engine_ = Must(Engine::Create(WithHostGpus({gpu_})));
};

TEST_F(DeviceMemory, AModelTakesALaunchForEachKernel) {
  TensorSpec scaled = Spec("normal", {4, 32}, Dtype::kF8E4m3fn);
  scaled.scaling = Scaling::kRow;
  ASSERT_EQ(Fill({Spec("normal", {8, 8}, Dtype::kBf16), Spec("ones", {8}, Dtype::kBf16), scaled,
                  Spec("eye", {3, 3})},
                 200),
            absl::OkStatus());
  EXPECT_EQ(gpu_->launches, 5);  // Amax, scales, and one for each of the first three.
}

TEST_F(DeviceMemory, MoreJobsThanOneLaunchTakesAreAllDone) {
  ASSERT_EQ(Fill({Spec("uniform", {5})}, 3000), absl::OkStatus());
  EXPECT_GT(gpu_->launches, 2);
}

TEST_F(DeviceMemory, AStepThatFailsGetsTheErrorThatTheCpuGives) {
  for (const TensorSpec& spec : {WithStep(Spec("normal", {300}), "log(x + 2)"),
                                 WithStep(Spec("uniform", {300}, Dtype::kF16), "x * 67000")}) {
    const absl::Status expected = Make(*CpuEngine(), Tasks(spec)).status();
    EXPECT_THAT(expected.ToString(), HasSubstr("at element"));
    EXPECT_EQ(Fill({Spec("normal", {9}), spec}, 1), expected);
    EXPECT_EQ(Make(*engine_, Tasks(spec)).status(), expected);
    EXPECT_TRUE(engine_->capabilities().backends[1].in_use);
  }
}

// The first job of a slice that is too large to run here.
std::pair<gpu::KernelKind, gpu::KernelJob> FirstJob(const TensorSpec& spec,
                                                    absl::string_view slice) {
  const Task task = Tasks(spec, slice)[0];
  gpu::KernelJob job = gpu::JobFor({&task, task.range});
  const IndexMap map = IndexMap::OfSlice(spec.shape, task.slice);
  SetSource(task, {map}, job);
  const size_t kernel = CutJob(map, map, task.range, {1056, 256}, job);
  return {gpu::kKernelKinds.at(kernel), job};
}

TEST(Cutting, AlignedJobsStayWithin32BitsAndFindEachUnitsRow) {
  for (const uint64_t width : {8ULL, 24ULL, 8 * 641ULL, 8 * 65537ULL, (1ULL << 32) + 8}) {
    const auto [kind, job] =
        FirstJob(Spec("normal", {1 << 27, width + 4}, Dtype::kBf16), ":,:" + std::to_string(width));
    ASSERT_TRUE(kind.aligned);
    const gpu::AlignedUnits& units = job.aligned;
    const gpu::Rectangle& rectangle = job.rectangle;
    EXPECT_EQ(uint64_t{units.count} * 8, rectangle.rows * width);
    EXPECT_LE((rectangle.rows - 1) * rectangle.stride + width, uint64_t{4} << 32);
    for (const uint32_t unit : {units.count - 1, format::Low(units.count - width / 8)}) {
      EXPECT_EQ(units.row.Into(unit), unit / (width / 8));
    }
  }
}

TEST(Narrowing, GivesTheReferencesCodesOnEachSideOfEveryTie) {
  const auto packed = [](const format::NarrowFloat& type, const float* values) {
    uint32_t word = 0;
    for (uint32_t i = 0; i < 32 / type.width; ++i)
      word |= RoundTo(type, values[i]) << type.width * i;
    return word;
  };
  for (uint32_t top = 0; top < 0x7F80; ++top) {
    const uint32_t bits = top << 16;
    float values[8];
    for (uint32_t i = 0; i < 8; ++i) {
      const uint32_t nearby[] = {bits, bits + 1, bits + 0xFFFF, bits + 0x8000};
      values[i] = format::BitCast<float>(nearby[i / 2] | (i + top) << 31);
    }
    for (const format::NarrowFloat& type :
         {format::kF8E4m3fn, format::kF8E5m2, format::kF8E4m3fnuz, format::kF8E5m2fnuz}) {
      for (const float* four : {values, values + 4}) {
        ASSERT_EQ(gpu::RoundFourToFp8(type, four), packed(type, four)) << values[0];
      }
    }
    ASSERT_EQ(gpu::RoundEightToFp4(values), packed(format::kF4E2m1fn, values)) << values[0];
    ASSERT_EQ(gpu::RoundEightToI4(values), packed(format::kI4, values)) << values[0];
  }
}

}  // namespace
}  // namespace sameseed::test
