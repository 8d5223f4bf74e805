// What our writer sends, as the protobuf library and the server read it.
#include "proto/request_writer.h"

#include <gmock/gmock.h>

#include "core/plan/arrangement.h"
#include "proto/request.h"
#include "tests/support/dice.h"
#include "tests/support/random_layouts.h"
#include "tests/support/requests.h"

namespace sameseed::wire {
namespace {

using test::Must;

void ExpectTheSameAfterARoundTrip(const std::vector<Task>& tasks) {
  const std::string bytes = SerializeRequest(Method::kGenerate, tasks, 0, 0);
  const std::vector<Task> read = Must(ParseRequest(Method::kGenerate, bytes)).tasks;
  ASSERT_EQ(read.size(), tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    EXPECT_EQ(std::tie(read[i].name, read[i].slice, read[i].range, read[i].carries_share),
              std::tie(tasks[i].name, tasks[i].slice, tasks[i].range, tasks[i].carries_share));
  }
  static const std::unique_ptr<Engine> engine = test::CpuEngine();
  const auto ours = test::Make(*engine, tasks);
  const auto theirs = test::Make(*engine, read);
  ASSERT_EQ(ours.status(), theirs.status());
  EXPECT_TRUE(!ours.ok() || (ours->bytes == theirs->bytes && ours->checksums == theirs->checksums));
  EXPECT_EQ(SerializeRequest(Method::kGenerate, read, 0, 0), bytes);
}

TEST(RequestWriter, AnySpecOrLayoutGivesTheSameTaskAfterARoundTrip) {
  test::Dice dice(25);
  for (int i = 0; i < 600; ++i) {
    SCOPED_TRACE(i);
    const auto plan = i % 10 == 0 ? test::AnyLayout(dice).arranged : dice.AnyPlan(20000);
    std::vector<Task> tasks;
    AppendTasks(plan, dice.AnySlice(*plan), dice.Below(2) == 0, tasks);
    if (dice.Below(3) == 0) {
      tasks = {tasks[dice.Below(tasks.size())]};
      tasks[0].range.begin = dice.Below(tasks[0].range.end + 1);
    }
    ExpectTheSameAfterARoundTrip(tasks);
  }
}

// Doubles lose the digits of long integers, and integers lose fractions and the sign of a zero.
TEST(RequestWriter, KeepsEveryPairOfAwkwardNumbersInEveryDtypeAndUnderALayout) {
  const std::vector<std::string> numbers = {"-0.0",
                                            "-0",
                                            "0",
                                            "0.5",
                                            "1e16",
                                            "10000000000000000",
                                            "9007199254740993",
                                            "-9223372036854775808",
                                            "18446744073709551615",
                                            "1e-46"};
  for (const std::string& first : numbers) {
    std::vector<std::string> inits = {"constant(" + first + ")", "normal(" + first + ", 1e-45)"};
    for (const std::string& second : numbers)
      inits.push_back(absl::StrCat("literal([", first, ", ", second, "])"));
    for (const std::string& init : inits) {
      for (const Dtype dtype : {Dtype::kF32, Dtype::kI64}) {
        SCOPED_TRACE(absl::StrCat(init, " ", Info(dtype).name));
        const absl::StatusOr<Plan> made = Plan::Make(test::Spec(init, {2}, dtype));
        if (!made.ok()) continue;
        auto plan = std::make_shared<const Plan>(*made);
        ExpectTheSameAfterARoundTrip({TaskOf(plan, Whole({2}))});
        Budget budget;
        const auto arrangement = Must(Arrangement::Parse(
            "cat(0, w, full(-0.0, 1))", [&](const std::string&) { return plan; }, budget));
        const auto other = TasksFor({.shape = {3},
                                     .init = init::Arranged{arrangement},
                                     .dtype = dtype == Dtype::kF32 ? Dtype::kI64 : Dtype::kF32});
        if (other.ok()) ExpectTheSameAfterARoundTrip(*other);
      }
    }
  }
}

}  // namespace
}  // namespace sameseed::wire
