// The C interface and its C++ wrapper, against the reference.
#include "client/c/sameseed.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "tests/support/requests.h"
#include "tests/support/scratch.h"

namespace sameseed::test {
namespace {

using testing::HasSubstr;

constexpr const char* kManifest = R"(
tensors:
  w: {shape: [600, 500], init: normal, dtype: bf16}
  q: {shape: [4, 4], init: uniform, dtype: f8_e5m2, scaling: dynamic}
  tie: {same_as: w}
)";

Task TaskOfW(absl::string_view slice) {
  TensorSpec spec = Spec("normal", {600, 500}, Dtype::kBf16);
  spec.sequence.stream = StreamOf("w");
  return Tasks(spec, slice)[0];
}

template <typename Call>
std::string Failure(Call call) {
  try {
    call();
  } catch (const api::Error& error) {
    return std::to_string(error.status()) + " " + error.what();
  }
  return "no error";
}

class CInterface : public testing::Test {
 protected:
  const api::Engine engine_;
  const api::Model model_ = api::Model::Parse(kManifest, {{"seed", "42"}});
};

TEST_F(CInterface, ListsWhatAFileWouldHold) {
  ASSERT_EQ(model_.size(), 3);
  EXPECT_STREQ(model_[2].name, "q_scale");
  const sameseed_tensor& w = model_[model_.Find("tie")];
  EXPECT_STREQ(w.dtype, "bf16");
  EXPECT_EQ(std::tuple(w.bits, w.rank, w.shape[1], w.slice[0].end, w.bytes),
            std::tuple(16, 2, 500, 600, 600000));
}

TEST_F(CInterface, FillsSlicesFromManyThreadsAtOnce) {
  std::vector<std::jthread> threads(4);
  for (uint64_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([this, i] {
      reference::Bytes expected = reference::BytesOf(TaskOfW(std::to_string(i) + ":,7:490"));
      reference::Bytes bytes(expected.size() + 1, 0xA5);
      engine_.Fill(model_, 0, {bytes.data(), bytes.size()}, {{i, 600}, {7, 490}});
      expected.push_back(0xA5);
      EXPECT_TRUE(bytes == expected);
    });
  }
}

TEST_F(CInterface, HashesAShard) {
  const api::Hashes hashes = engine_.Hash(
      api::Model::Parse(kManifest, {{"seed", "42"}, {"only", "w"}, {"shard", "1/2@1"}}));
  const Task task = TaskOfW(":,250:");
  const Checksum expected = reference::ChecksumOf(task.region, reference::BytesOf(task));
  EXPECT_EQ(std::pair(hashes.checksums.at(0).crc64, hashes.checksums[0].share),
            std::pair(expected.crc64, expected.share));
  EXPECT_EQ(hashes.digest, "");
}

TEST_F(CInterface, FillsASliceOfALayoutsTensor) {
  const Scratch scratch;
  const std::string layout =
      scratch.Write("layout.yaml", "layout: 1\ntensors:\n  t: w | permute(1, 0)");
  const api::Model model =
      api::Model::Parse(kManifest, {{"seed", "42"}, {"only", "w"}, {"layout", layout.c_str()}});
  const reference::Bytes column = reference::BytesOf(TaskOfW(":,7:8"));
  reference::Bytes row(column.size());
  engine_.Fill(model, model.Find("t"), {row.data(), row.size()}, {{7, 8}, {0, 600}});
  EXPECT_TRUE(row == column);
}

TEST_F(CInterface, RefusesWhatIsWrongAndSaysWhy) {
  uint8_t byte = 7;
  EXPECT_EQ(Failure([&] {
              engine_.Fill(model_, 1, {&byte, 1});
            }),
            "2 q: buffer: has room for 1, but 16 is needed");
  EXPECT_EQ(byte, 7);
  EXPECT_THAT(Failure([&] {
                engine_.Fill(model_, 3, {&byte, 1});
              }),
              HasSubstr("the model has 3 tensors"));
  EXPECT_THAT(Failure([&] {
                engine_.Fill(model_, 1, {&byte, 1}, {{0, 1}});
              }),
              HasSubstr("rank: is 1"));
  EXPECT_THAT(Failure([&] {
                engine_.Fill(model_, 1, {&byte, 1}, {{0, 1}, {4, 5}});
              }),
              HasSubstr("overruns"));
  EXPECT_THAT(Failure([&] { engine_.Fill(model_, 1, {nullptr, 16}); }), HasSubstr("NULL"));
  EXPECT_THAT(Failure([&] {
                engine_.Fill(model_, 1, {&byte, 16, SAMESEED_CUDA_MEMORY, 999});
              }),
              HasSubstr("cuda:999"));
  EXPECT_THAT(Failure([] { api::Model::Parse(kManifest); }), HasSubstr("2 <manifest>:3: w: seed:"));
  EXPECT_THAT(Failure([] {
                api::Model::Parse(kManifest, {{"sead", "1"}});
              }),
              HasSubstr("did you mean \"seed\"?"));
  EXPECT_THAT(Failure([] { api::Engine("tpu"); }), HasSubstr("unknown device"));
  const Scratch scratch;
  EXPECT_THAT(Failure([&] {
                engine_.Verify(model_, {scratch.Write("e.safetensors",
                                                      std::string("\2\0\0\0\0\0\0\0{}", 10))});
              }),
              HasSubstr("1 missing: q\n"));
  char digest[64];
  EXPECT_EQ(sameseed_hash(engine_.get(), model_.get(), nullptr, 0, digest, sizeof(digest)),
            SAMESEED_BAD_INPUT);
  EXPECT_EQ(sameseed_hash(nullptr, model_.get(), nullptr, 0, nullptr, 0), SAMESEED_BAD_INPUT);
  std::jthread([] { EXPECT_STREQ(sameseed_last_error(), ""); }).join();
  EXPECT_STREQ(sameseed_last_error(), "engine: is NULL");
}

}  // namespace
}  // namespace sameseed::test
