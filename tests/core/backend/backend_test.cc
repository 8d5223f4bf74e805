// Kernels against the scalar reference, and what happens when a back end is faulty.
#include <gmock/gmock.h>

#include <random>

#include "core/backend/gpu/kernels.h"
#include "core/engine/selftest.h"
#include "tests/support/host_device.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

TEST(Kernels, RoundLikeTheReferenceAroundEveryBoundary) {
  for (const DtypeInfo& info : AllDtypes()) {
    if (info.narrow == nullptr) continue;
    std::vector<uint32_t> values;
    for (uint32_t top = 0; top < 1U << 20; top += BytesOf(info.dtype, 1) == 1 ? 16 : 1) {
      for (const uint32_t bits : {(top << 12) - 1, top << 12, (top << 12) + 1}) {
        if (!Encoding{info.dtype}.Overflows(format::BitCast<float>(bits))) values.push_back(bits);
      }
    }
    values.resize((values.size() / kKernelStride + 1) * kKernelStride);
    reference::Bytes expected(BytesOf(info.dtype, values.size()));
    ScalarKernels().round(*info.narrow, values.data(), values.size(), expected.data());
    for (const CpuKernels* kernels : AvailableKernels()) {
      reference::Bytes actual(expected.size());
      kernels->round(*info.narrow, values.data(), values.size(), actual.data());
      EXPECT_TRUE(actual == expected) << info.name << " " << kernels->target;
    }
    for (size_t i = 0; i < values.size() && info.takes_scaling() && info.dtype != Dtype::kI4; ++i) {
      ASSERT_EQ(RoundByAdding(*info.narrow, format::BitCast<float>(values[i])),
                info.bits == 4 ? NibbleAt(expected.data(), i) : expected[i])
          << info.name << " " << values[i];
    }
  }
}

TEST(Kernels, GiveTheReferenceValuesInEveryOctaveOfTheTails) {
  std::mt19937 random(1);
  std::vector<uint32_t> words = {0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF};
  while (words.size() < 64 * kKernelStride)
    words.push_back((random() >> random() % 32) ^ (0 - random() % 2));
  for (const char* init :
       {"normal", "normal(-0.0, 1e-45)", "uniform(-1e-44, 0)", "trunc_normal(std=0.02)",
        "truncated_normal(low=10)", "truncated_normal(0, 1e-45, low=0)"}) {
    const format::Distribution d = DistributionOf(Spec(init, {1}));
    std::vector<uint32_t> expected(words.size());
    ScalarKernels().values(d, words.data(), words.size(), expected.data());
    for (const CpuKernels* kernels : AvailableKernels()) {
      std::vector<uint32_t> actual(words.size());
      kernels->values(d, words.data(), words.size(), actual.data());
      EXPECT_TRUE(actual == expected) << init << " " << kernels->target;
      std::vector<uint16_t> rounded(words.size());
      kernels->bf16_values(d, words.data(), words.size(), rounded.data());
      for (size_t i = 0; i < words.size(); ++i) {
        ASSERT_EQ(rounded[i], RoundTo(format::kBf16, format::BitCast<float>(expected[i])))
            << init << " " << kernels->target;
      }
    }
  }
}

class Faults : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Engine>> Create(EngineOptions options) {
    options.warn = [this](const std::string& message) { warnings_.push_back(message); };
    return Engine::Create(options);
  }

  void ExpectRightBytes(Engine& engine) const {
    const Made made = Must(Make(engine, tasks_));
    EXPECT_TRUE(made.bytes[0] == reference::BytesOf(tasks_[0]));
    EXPECT_TRUE(made.checksums == Must(Make(*CpuEngine(), tasks_)).checksums);
  }

  const std::vector<Task> tasks_ = Tasks(Spec("normal", {900, 1000}));
  const std::shared_ptr<HostGpu> gpu_ = std::make_shared<HostGpu>();
  std::vector<std::string> warnings_;
};

TEST_F(Faults, ACpuTargetThatFlipsOneBitIsSetAside) {
  CpuKernels faulty = ScalarKernels();
  faulty.target = "faulty";
  faulty.words = [](const format::Sequence& sequence, uint64_t first, size_t blocks, uint32_t* out,
                    uintptr_t destination) {
    ScalarKernels().words(sequence, first, blocks, out, destination);
    out[1] ^= 1;
  };
  EngineOptions options = {.device = DeviceChoice::kCpu};
  options.hardware.cpu_targets = {&faulty, &ScalarKernels()};
  const std::unique_ptr<Engine> engine = Must(Create(options));
  EXPECT_THAT(warnings_, Contains(HasSubstr("cpu:faulty FAILED its self-test")));
  EXPECT_EQ(engine->capabilities().backends[0].name, "cpu:scalar");
  ExpectRightBytes(*engine);

  options.hardware.cpu_targets = {&faulty};
  EXPECT_TRUE(absl::IsUnavailable(Create(options).status()));
}

TEST_F(Faults, AFlippedBitInAnyGpuKernelFailsTheSelfTest) {
  for (size_t kernel = 0; kernel < gpu::kKernelKinds.size(); ++kernel) {
    gpu_->faulty_kernel = kernel;
    EXPECT_THAT(Create(WithHostGpus({gpu_})).status().ToString(), HasSubstr("FAILED its self-test"))
        << kernel;
  }
}

TEST_F(Faults, AGpuThatFlipsOneBitIsSetAside) {
  gpu_->faulty_kernel = 0;
  EngineOptions options = WithHostGpus({gpu_});
  EXPECT_THAT(Create(options).status().ToString(), HasSubstr("FAILED its self-test"));
  options.device = DeviceChoice::kAuto;
  const std::unique_ptr<Engine> engine = Must(Create(options));
  EXPECT_FALSE(engine->capabilities().backends[1].in_use);
  ExpectRightBytes(*engine);
  uint32_t memory = 0;
  EXPECT_FALSE(engine->FillDevice(Tasks(Spec("normal", {1}))[0], 0, &memory, nullptr).ok());
  gpu_->faulty_kernel.reset();  // A fault that comes and goes earns no second chance.
  EXPECT_TRUE(absl::IsUnavailable(engine->CheckDevice(0)));
}

TEST_F(Faults, AGpuThatCouldNotRunItsSelfTestIsTriedAgain) {
  const auto second = std::make_shared<HostGpu>();
  second->out_of_memory = true;
  const std::unique_ptr<Engine> engine = Must(Create(WithHostGpus({gpu_, second})));
  EXPECT_THAT(engine->CheckDevice(1).ToString(), HasSubstr("out of memory"));
  EXPECT_FALSE(engine->capabilities().backends[2].in_use);
  second->out_of_memory = false;
  EXPECT_EQ(engine->CheckDevice(1), absl::OkStatus());
  second->launches = 0;
  for (int i = 0; i < 2; ++i) ExpectRightBytes(*engine);
  EXPECT_GT(second->launches, 0);
}

TEST_F(Faults, AGpuThatIsShortOfMemoryStaysInUse) {
  const std::unique_ptr<Engine> engine = Must(Create(WithHostGpus({gpu_})));
  gpu_->out_of_memory = true;
  ExpectRightBytes(*engine);
  EXPECT_THAT(warnings_, testing::ElementsAre(HasSubstr("out of memory; this GPU stays in use")));
  gpu_->out_of_memory = false;
  gpu_->launches = 0;
  ExpectRightBytes(*engine);
  EXPECT_GT(gpu_->launches, 0);
}

TEST_F(Faults, WorkThatAGpuFailsAtIsRedone) {
  const std::unique_ptr<Engine> engine = Must(Create(WithHostGpus({gpu_})));
  gpu_->fail_from_launch = gpu_->launches.load();
  ExpectRightBytes(*engine);
  EXPECT_THAT(warnings_, testing::ElementsAre(HasSubstr("uncorrectable ECC error")));
  EXPECT_FALSE(engine->capabilities().backends[1].in_use);
}

TEST_F(Faults, AutoStartsAGpuOnlyForLongWorkAndSendsItOnlyLargeTensors) {
  EngineOptions options = WithHostGpus({gpu_});
  options.device = DeviceChoice::kAuto;
  options.expected_work = 1000000;
  Must(Create(options));
  EXPECT_EQ(gpu_->launches, 0);
  options.expected_work = uint64_t{1} << 40;
  const std::unique_ptr<Engine> engine = Must(Create(options));
  const int after_self_test = gpu_->launches;
  Must(engine->Generate(tasks_, nullptr, nullptr));
  EXPECT_EQ(gpu_->launches, after_self_test);
  Must(engine->Generate(Tasks(Spec("bits", {1 << 22}, Dtype::kU32)), nullptr, nullptr));
  EXPECT_GT(gpu_->launches, after_self_test);
}

TEST_F(Faults, AskingForAGpuSaysOnceWhatGoesToTheCpu) {
  const std::unique_ptr<Engine> engine = Must(Create(WithHostGpus({gpu_})));
  for (const char* init : {"orthogonal", "normal", "eye", "ones", "orthogonal(gain=2)"}) {
    TensorSpec spec = Spec(init, {9, 9});
    spec.name = "w";
    Must(Make(*engine, Tasks(spec)));
  }
  EXPECT_THAT(warnings_,
              testing::ElementsAre(HasSubstr("w: the GPU has no kernel for orthogonal")));
}

TEST_F(Faults, AStrictDeviceFailsRatherThanComputeOnTheCpu) {
  EngineOptions options = WithHostGpus({gpu_});
  options.strict_device = true;
  const std::unique_ptr<Engine> engine = Must(Create(options));
  ExpectRightBytes(*engine);
  const std::vector<Task> orthogonal = Tasks(Spec("orthogonal", {2, 2}));
  EXPECT_THAT(Make(*engine, orthogonal).status().ToString(), HasSubstr("no kernel for orthogonal"));
  float memory[4] = {};
  EXPECT_TRUE(absl::IsUnimplemented(engine->FillDevice(orthogonal[0], 0, memory, nullptr)));
  gpu_->fail_from_launch = 0;
  EXPECT_THAT(Make(*engine, tasks_).status().ToString(), HasSubstr("every GPU has failed"));
  options.device = DeviceChoice::kAuto;
  EXPECT_TRUE(absl::IsInvalidArgument(Create(options).status()));
}

TEST_F(Faults, ANumberedDeviceIsTheOnlyOneTouched) {
  const auto second = std::make_shared<HostGpu>();
  EngineOptions options = WithHostGpus({gpu_, second});
  ASSERT_EQ(ChooseDevice("CUDA:1", options), absl::OkStatus());
  ExpectRightBytes(*Must(Create(options)));
  EXPECT_EQ(gpu_->launches, 0);
  EXPECT_GT(second->launches, 0);
  ASSERT_EQ(ChooseDevice("cuda:2", options), absl::OkStatus());
  EXPECT_THAT(Create(options).status().ToString(), HasSubstr("the last GPU is cuda:1"));
  for (const char* bad : {"cuda:", "cuda:-1", "cuda:x", "cpu:0", "cuda:0:0"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(ChooseDevice(bad, options))) << bad;
  }
}

}  // namespace
}  // namespace sameseed::test
