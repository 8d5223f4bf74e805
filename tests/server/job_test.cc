// Jobs and their batches, with no gRPC, so that ThreadSanitizer can see all of it.
#include <gmock/gmock.h>

#include <condition_variable>
#include <future>
#include <mutex>
#include <random>

#include "proto/request_writer.h"
#include "proto/response.h"
#include "server/shared_jobs.h"
#include "tests/support/requests.h"

namespace sameseed::server {
namespace {

using test::Must;
using test::Spec;
using test::Tasks;
using wire::Method;

class Jobs : public testing::Test {
 protected:
  // A reader of one stream, which acknowledges messages only when told to.
  struct Reader {
    // Waits for a message or the end, and returns whether there was a message.
    bool Read() {
      std::unique_lock lock(mutex);
      arrived.wait(lock, [&] { return unread > 0 || outcome; });
      if (unread == 0) return false;
      --unread;
      lock.unlock();
      job->MessageSent();
      return true;
    }

    absl::Status ReadAll() {
      while (Read()) {
      }
      job = nullptr;
      const std::lock_guard lock(mutex);
      return outcome.value_or(Outcome{absl::UnknownError("")}).status;
    }

    std::mutex mutex;
    std::condition_variable arrived;
    std::shared_ptr<Job> job;
    int unread = 0;
    std::string bytes;
    std::optional<Outcome> outcome;
  };

  ~Jobs() override {
    turns_.reset();
    EXPECT_EQ(admission_.load().active + admission_.load().queued + admission_.load().memory, 0);
  }

  std::shared_ptr<Reader> Stream(const std::vector<Task>& tasks, uint64_t resume_offset = 0) {
    auto reader = std::make_shared<Reader>();
    const auto on_message = [reader](const Message& message) {
      const std::lock_guard lock(reader->mutex);
      reader->bytes.append(reinterpret_cast<const char*>(message.data.get()), message.size);
      ++reader->unread;
      reader->arrived.notify_all();
    };
    const auto on_end = [reader](const Outcome& outcome) {
      const std::lock_guard lock(reader->mutex);
      reader->outcome = outcome;
      reader->arrived.notify_all();
    };
    reader->job = std::make_shared<Job>(
        context_,
        Job::Request{Method::kGenerate,
                     wire::SerializeRequest(Method::kGenerate, tasks, resume_offset, 0)},
        Job::Callbacks{nullptr, on_message, on_end});
    reader->job->Start();
    return reader;
  }

  std::string Expected(const std::vector<Task>& tasks) {
    const reference::Bytes bytes = Must(test::Make(*engine_, tasks)).bytes[0];
    return {bytes.begin(), bytes.end()};
  }

  const std::vector<Task> endless_ = Tasks(Spec("bits", {1ULL << 40}, Dtype::kU32));
  const std::vector<Task> modest_ = Tasks(Spec("bits", {300000}, Dtype::kU32));
  // One thread in the engine keeps oneTBB, which ThreadSanitizer cannot see into, out of this.
  const std::unique_ptr<Engine> engine_ = test::CpuEngine(1);
  Admission admission_{{.memory = 1 << 30, .active = 3, .queued = 100}};
  BufferPool buffers_{2};
  std::unique_ptr<TurnQueue> turns_ = std::make_unique<TurnQueue>(3);
  ChecksumCache cache_{2};
  const Job::Context context_ = {{*engine_, *turns_, buffers_}, admission_, cache_, 1ULL << 41};
  SharedJobs shared_{context_};
};

TEST_F(Jobs, AStalledReaderCostsABoundedBufferAndHoldsUpNobody) {
  const std::shared_ptr<Reader> stalled = Stream(endless_);
  const std::shared_ptr<Reader> other = Stream(modest_);
  EXPECT_EQ(other->ReadAll(), absl::OkStatus());
  EXPECT_TRUE(other->bytes == Expected(modest_));
  stalled->job->Cancel();
  EXPECT_TRUE(absl::IsCancelled(stalled->ReadAll()));
  EXPECT_LE(stalled->bytes.size(), 3 * BufferPool::kBufferBytes);
}

TEST_F(Jobs, ResumeFromAnyByte) {
  const std::string whole = Expected(modest_);
  for (const uint64_t offset : {1, 4, 524287, 1048578, 1199999, 1200000}) {
    const std::shared_ptr<Reader> reader = Stream(modest_, offset);
    EXPECT_EQ(reader->ReadAll(), absl::OkStatus());
    EXPECT_TRUE(reader->bytes == whole.substr(offset)) << offset;
  }
}

TEST_F(Jobs, EndRightOrCancelledUnderAnyInterleaving) {
  const std::string expected = Expected(modest_);
  std::vector<std::jthread> clients;
  clients.reserve(8);
  for (int seed = 0; seed < 8; ++seed) {
    clients.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 10; ++i) {
        const bool cancel = random() % 2 == 0;
        const std::shared_ptr<Reader> reader = Stream(cancel ? endless_ : modest_);
        for (uint32_t reads = cancel ? random() % 3 : 0; reads > 0; --reads) reader->Read();
        if (cancel) reader->job->Cancel();
        EXPECT_EQ(reader->ReadAll(), cancel ? absl::CancelledError() : absl::OkStatus());
        EXPECT_TRUE(cancel || reader->bytes == expected);
      }
    });
  }
}

TEST_F(Jobs, EqualChecksumRequestsShareOneJobThatOutlivesTheFirstCaller) {
  const std::vector<std::shared_ptr<Reader>> blockers = {Stream(endless_), Stream(endless_),
                                                         Stream(endless_)};
  for (const std::shared_ptr<Reader>& blocker : blockers) blocker->Read();
  const std::string request = wire::SerializeRequest(Method::kChecksum, modest_, 0, 0);
  std::array<std::promise<std::pair<Outcome, bool>>, 3> answers;
  std::vector<std::function<void()>> leave;
  leave.reserve(answers.size());
  for (auto& answer : answers) {
    const auto on_end = [&answer](const Outcome& outcome, bool shared) {
      answer.set_value({outcome, shared});
    };
    leave.push_back(shared_.Join({Method::kChecksum, request}, {[] {}, on_end}).leave);
  }
  leave[0]();
  for (const std::shared_ptr<Reader>& blocker : blockers) {
    blocker->job->Cancel();
    blocker->ReadAll().IgnoreError();
  }
  EXPECT_TRUE(absl::IsCancelled(answers[0].get_future().get().first.status));
  for (const size_t i : {1, 2}) {
    const auto [outcome, shared] = answers[i].get_future().get();
    EXPECT_TRUE(shared);
    EXPECT_EQ(Must(wire::ParseChecksums(*outcome.response, 1))[0].crc64, Crc64(Expected(modest_)));
  }
  turns_.reset();  // The promises must outlive the thread that set them.
}

TEST_F(Jobs, LargeRequestsThatMustBePlannedAgainEndRightOrCancelled) {
  std::vector<Task> many;
  many.reserve(1500);
  for (int i = 0; i < 1500; ++i) many.push_back(Tasks(Spec("bits", {3}, Dtype::kU32))[0]);
  std::string expected;
  for (size_t i = 0; i < many.size(); ++i) expected += Expected({many[0]});
  std::vector<std::jthread> clients;
  clients.reserve(6);
  for (int i = 0; i < 6; ++i) {
    clients.emplace_back([&, cancel = i % 2 == 0] {
      const std::shared_ptr<Reader> reader = Stream(many);
      if (cancel) reader->job->Cancel();
      const absl::Status status = reader->ReadAll();
      EXPECT_TRUE(status.ok() ? reader->bytes == expected : cancel && absl::IsCancelled(status));
    });
  }
}

TEST_F(Jobs, TheCacheDropsWhatWasUsedLongestAgo) {
  const auto key = [&](uint64_t size) {
    return cache_.KeyOf(Tasks(Spec("normal", {size}))[0]).value();
  };
  cache_.Put(key(100000), {1, 1});
  cache_.Put(key(100001), {2, 2});
  EXPECT_EQ(cache_.Find(key(100000)), Checksum({1, 1}));
  cache_.Put(key(100002), {3, 3});
  EXPECT_EQ(cache_.Find(key(100001)), std::nullopt);
  EXPECT_EQ(cache_.Find(key(100000)), Checksum({1, 1}));
  EXPECT_EQ(cache_.counts().size, 2);
}

}  // namespace
}  // namespace sameseed::server
