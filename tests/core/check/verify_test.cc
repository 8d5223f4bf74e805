// Files against locks that have been edited.
#include <gmock/gmock.h>

#include "tests/support/library.h"

namespace sameseed::test {
namespace {

using testing::HasSubstr;

struct Edit {
  std::string tensor;
  std::string from;
  std::string to;
};

TEST_F(Library, AnEditedSpecBreaksTheSealOrElseFailsItsProof) {
  const std::string normal = "shape: [300, 200], init: normal(std=0.02)";
  const std::vector<Edit> edits = {
      {normal, "seed: \"1\"", "seed: \"2\""},
      {normal + ", dtype: bf16", "0.02", "0.0201"},
      {normal + ", offset: 4", "offset: \"4\"", "offset: \"5\""},
      {normal + ", then: [x * 2]", "x * 2", "x * 3"},
      {normal + ", zero_rows: [1]", "zero_rows: [1], ", ""},
      {normal + ", zero_rows: [0]", "zero_rows: [0]", "zero_rows: [0, 217]"},
      {normal + ", dtype: f8_e4m3fn, scaling: dynamic", "0.02", "0.021"},
      {normal + ", dtype: f8_e5m2, scaling: \"dynamic:block\"", "seed: \"1\"", "seed: \"2\""},
      {"shape: [90, 7], init: normal, dtype: f8_e4m3fnuz, scaling: \"dynamic:row\"", "std=1",
       "std=2"},
      {"shape: [200, 100], init: orthogonal", "gain=1", "gain=2"},
      {"shape: [100, 200], init: orthogonal", "seed: \"1\"", "seed: \"2\""},
      {"shape: [999, 3], init: \"literal([1, 2, 3])\", dtype: i64", "2, 3]", "2, 4]"},
      {"shape: [], init: ones", "ones", "zeros"},
  };
  const std::string file = scratch_.Path("w.safetensors");
  for (const auto& [tensor, from, to] : edits) {
    const std::string lock =
        LockOf("seed: 1\ntensors:\n  w: {" + tensor + "}\n  none: {shape: [0], init: uniform}\n");
    Must(WriteWeights(Open(lock), file, std::nullopt, false, context_));
    EXPECT_TRUE(Must(Verify(Open(lock), {file}, context_)).ok()) << tensor;
    const auto sealed = Model::From(Must(Manifest::Parse(Edited(lock, from, to), "m.lock")));
    EXPECT_THAT(sealed.status().ToString(), HasSubstr("the seal is broken")) << tensor;
    EXPECT_TRUE(Must(Verify(Open(Unsealed(lock)), {file}, context_)).ok()) << tensor;
    const auto edited = Open(Unsealed(Edited(lock, from, to)));
    EXPECT_THAT(Must(Verify(edited, {file}, context_)).ToString(), HasSubstr("but the lock says"))
        << tensor;
    EXPECT_FALSE(
        Must(Diff(Must(ModelOrFiles::OfFiles({file})), ModelOrFiles::Of(edited), {}, context_))
            .ok())
        << tensor;
    EXPECT_TRUE(absl::IsFailedPrecondition(Measure(*edited, 4, context_).status())) << tensor;
  }
}

class Refusing final : public Generator {
 public:
  absl::StatusOr<std::vector<Checksum>> Generate(absl::Span<const Task> /*tasks*/, Sink* /*sink*/,
                                                 const Progress& /*progress*/) override {
    return absl::InternalError("asked to generate");
  }
  absl::StatusOr<std::vector<Statistics>> Measure(absl::Span<const Task> /*tasks*/,
                                                  uint32_t /*bins*/,
                                                  const Progress& /*progress*/) override {
    return absl::InternalError("asked to measure");
  }
  absl::StatusOr<std::vector<Capabilities>> Describe() override {
    return absl::InternalError("asked");
  }
};

TEST_F(Library, VerifyRegeneratesNothingFromASealedLockOrFromOneThatIsProved) {
  const std::string text = LockOf("seed: 1\ntensors: {w: {shape: 300x300, init: orthogonal}}");
  const auto lock = Open(text);
  Must(WriteWeights(lock, scratch_.Path("w.npy"), std::nullopt, false, context_));
  Refusing refusing;
  const std::vector<std::string> files = {scratch_.Path("w.npy")};
  const Context idle = {refusing, *engine_};
  EXPECT_TRUE(Must(Verify(lock, files, idle)).ok());
  EXPECT_TRUE(Must(Verify(Open(Unsealed(text), {.trust_lock = true}), files, idle)).ok());
  EXPECT_TRUE(absl::IsInternal(Verify(Open(Unsealed(text)), files, idle).status()));
  EXPECT_TRUE(Must(Verify(Open(Unsealed(text)), files, context_)).ok());
  EXPECT_TRUE(Must(Verify(Open(Unsealed(text)), files, idle)).ok());
}

}  // namespace
}  // namespace sameseed::test
