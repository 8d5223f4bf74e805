#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "core/base/platform.h"
#include "core/engine/cursor.h"
#include "core/syntax/expression.h"
#include "tests/support/hostile_environment.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

using testing::HasSubstr;

TEST(Engine, IgnoresAndKeepsTheCallersFloatEnvironment) {
  const auto make = [] {
    std::vector<Task> tasks = Tasks(Spec("normal(std=1e-39)", {600000}));
    tasks.push_back(Tasks(Spec("kaiming_uniform(a=sqrt(5) / 0.7)", {70, 30}, Dtype::kF16))[0]);
    tasks.push_back(Tasks(Spec("orthogonal(gain=0.1)", {100, 90}))[0]);
    const std::unique_ptr<Engine> engine = CpuEngine();
    return std::pair(Must(Make(*engine, tasks)).bytes, Must(engine->Measure(tasks, 9, nullptr)));
  };
  const auto expected = make();
  std::remove_const_t<decltype(expected)> actual;
  {
    const HostileEnvironment environment(FE_UPWARD, /*flush=*/true);
    actual = make();
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_TRUE(HostileEnvironment::Flushes());
  }
  EXPECT_TRUE(actual == expected);
}

TEST(Engine, StopsWhenProgressSaysSo) {
  const absl::Status stop = absl::CancelledError("enough");
  const auto progress = [&](uint64_t /*done*/, uint64_t /*total*/) { return absl::Status(stop); };
  EXPECT_EQ(CpuEngine()->Generate(Tasks(Spec("normal", {1ULL << 50})), nullptr, progress).status(),
            stop);
  EXPECT_EQ(
      CpuEngine()->Generate(Tasks(Spec("orthogonal", {4096, 4096})), nullptr, progress).status(),
      stop);
}

TEST(Engine, HashesAHugeConstantWithoutGeneratingIt) {
  const TensorSpec spec = Spec("constant(1.5)", {1ULL << 30, 1ULL << 30}, Dtype::kF64);
  const std::vector<Task> tasks = {Tasks(spec)[0], Tasks(spec, ":12345")[0],
                                   Tasks(spec, "12345:")[0]};
  const std::vector<Checksum> checksums = Must(CpuEngine()->Generate(tasks, nullptr, nullptr));
  EXPECT_NE(checksums[0].crc64, 0);
  EXPECT_EQ(checksums[1].share ^ checksums[2].share, checksums[0].crc64);
}

TEST(Steps, TheFirstElementThatFailsIsNamedOnAnyThreadCount) {
  TensorSpec spec = Spec("normal", {1000, 1000});
  const std::vector<double> values = Decoded(Tasks(spec));
  const auto first = std::find_if(values.begin(), values.end(), [](double x) { return x < -4; });
  spec.name = "w";
  spec.steps = SharedList<format::Program>({Must(ParseStep("log(x + 4)"))});
  for (const int threads : {1, 4}) {
    const absl::Status status =
        CpuEngine(threads)->Generate(Tasks(spec), nullptr, nullptr).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status));
    EXPECT_THAT(status.ToString(),
                HasSubstr("w: then: at element " + std::to_string(first - values.begin()) + " "));
  }
}

TEST(Steps, AResultTooLargeForTheDtypeFails) {
  TensorSpec spec = Spec("ones", {2}, Dtype::kF16);
  spec.steps = SharedList<format::Program>({Must(ParseStep("x * 65520"))});
  EXPECT_THAT(Make(*CpuEngine(), Tasks(spec)).status().ToString(), HasSubstr("too large for f16"));
}

TEST(Scaling, IsRightAcrossWindowsOfGroups) {
  TensorSpec spec = Spec("normal", {(1 << 20) + 70, 2}, Dtype::kF8E5m2);
  spec.scaling = Scaling::kRow;
  const Made whole = Must(Make(*CpuEngine(), Tasks(spec)));
  const std::vector<Task> seam = Tasks(spec, "1048500:");
  for (size_t part = 0; part < 2; ++part) {
    const reference::Bytes expected = reference::BytesOf(seam[part]);
    EXPECT_TRUE(std::equal(expected.rbegin(), expected.rend(), whole.bytes[part].rbegin()));
  }
}

TEST(Orthogonal, IsOrthonormalAndTheSameOnAnyThreadCount) {
  constexpr size_t kSize = 1000;
  const std::vector<Task> tasks = Tasks(Spec("orthogonal", {kSize, kSize}));
  const reference::Bytes bytes = Must(Make(*CpuEngine(1), tasks)).bytes[0];
  EXPECT_TRUE(Must(Make(*CpuEngine(2), tasks)).bytes[0] == bytes);
  std::vector<float> q(kSize * kSize);
  std::memcpy(q.data(), bytes.data(), bytes.size());
  for (size_t a = 0; a < kSize; a += 111) {
    for (size_t b = 0; b < kSize; ++b) {
      double dot = 0;
      for (size_t i = 0; i < kSize; ++i) dot += double{q[i * kSize + a]} * q[i * kSize + b];
      ASSERT_NEAR(dot, a == b ? 1 : 0, 1e-5);
    }
  }
}

TEST(Orthogonal, ItsFirstColumnsNeedNoOthers) {
  for (const auto& [shape, slice] :
       {std::pair<Shape, const char*>{{70, 50}, "3:,:33"}, {{50, 70}, ":2,5:"}}) {
    const std::vector<Task> tasks = Tasks(Spec("orthogonal", shape), slice);
    EXPECT_TRUE(Must(Make(*CpuEngine(), tasks)).bytes[0] == reference::BytesOf(tasks[0]));
  }
  EXPECT_LT(Cursor::MemoryNeeded(Tasks(Spec("orthogonal", {16384, 16384}), ":,:4")), 1 << 20);
}

TEST(Statistics, StayAccurateFarFromZero) {
  const std::vector<Task> tasks = Tasks(Spec("normal(mean=1000, std=0.001)", {600000}));
  const std::vector<double> values = Decoded(tasks);
  long double mean = 0;
  long double variance = 0;
  for (const double value : values) mean += value - 1000;
  mean /= values.size();
  for (const double value : values) variance += (value - 1000 - mean) * (value - 1000 - mean);
  const Statistics statistics = Must(CpuEngine()->Measure(tasks, 8, nullptr))[0];
  EXPECT_DOUBLE_EQ(statistics.mean, static_cast<double>(1000 + mean));
  EXPECT_NEAR(statistics.std / std::sqrt(variance / values.size()), 1, 1e-14);
}

TEST(CpuQuota, IsTheLeastAmongTheGroupsAncestors) {
  if (!std::filesystem::exists("/proc/self")) GTEST_SKIP() << "not Linux";
  const std::filesystem::path root = testing::TempDir() + "/quota-" + std::to_string(getpid());
  const auto write = [&](const std::string& path, const char* text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("proc/self/cgroup", "0::/pod/box\n");
  write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  EXPECT_EQ(platform::CpuQuota(root), 0);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(platform::CpuQuota(root), 3);
  write("proc/self/cgroup", "4:cpu,cpuacct:/docker/1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(platform::CpuQuota(root), 1);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace sameseed::test
