// Reading initializers, shapes, slices and manifests: what is accepted, and what errors say.
#include <gmock/gmock.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/index/runs.h"
#include "core/spec/model.h"
#include "core/syntax/expression.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

using testing::HasSubstr;
using Pairs = std::vector<std::pair<std::string, std::string>>;

template <typename T>
std::string Complaint(const absl::StatusOr<T>& result) {
  return absl::IsInvalidArgument(result.status()) ? std::string(result.status().message())
                                                  : "accepted";
}

absl::StatusOr<Model> ModelOf(const std::string& text, const Settings& overrides = {}) {
  const absl::StatusOr<Manifest> manifest = Manifest::Parse(text, "m.yaml");
  return manifest.ok() ? Model::From(*manifest, overrides) : manifest.status();
}

std::string OneTensor(const std::string& fields) {
  return "seed: 1\ntensors:\n  w: {" + fields + "}\n";
}

TEST(Numbers, CoverAllOfUint64AndNoMore) {
  for (const char* text : {"42", "+42", " 42 ", "0x2A", "4_2", "42.0", "4.2e1"}) {
    EXPECT_EQ(Must(ParseUint64(text)), 42) << text;
  }
  EXPECT_EQ(Must(ParseUint64("18446744073709551615")), UINT64_MAX);
  for (const char* text :
       {"18446744073709551616", "-1", "042", "1.5", "", "4 2", "1e19", "0x", "nan"}) {
    EXPECT_NE(Complaint(ParseUint64(text)), "accepted") << text;
  }
  EXPECT_EQ(Must(ParseByteSize("1.5 GB")), 1500000000);
  EXPECT_EQ(Must(ParseByteSize("2MiB")), 2 << 20);
}

TEST(Shapes, AreReadHoweverTheyAreWritten) {
  for (const char* text : {"3,40", "3x40", "3 X 40", "(3, 40)", "[3, 40,]", "3\u00d740"}) {
    EXPECT_EQ(Must(ParseShape(text)), (Shape{3, 40})) << text;
  }
  EXPECT_EQ(Must(ParseShape("(768,)")), Shape{768});
  EXPECT_EQ(Must(ParseShape("()")), Shape{});
  EXPECT_THAT(Complaint(ParseShape("0x10")), HasSubstr("hexadecimal"));
  EXPECT_THAT(Complaint(ParseShape("1,024")), HasSubstr("leading zero"));
  EXPECT_THAT(Complaint(ParseShape("4x")), HasSubstr("not a number"));
  EXPECT_THAT(Complaint(ParseShape("4294967296,4294967296")), HasSubstr("2^60"));
  EXPECT_THAT(Complaint(ParseShape("1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1")),
              HasSubstr("16 dimensions"));
}

TEST(Slices, RefuseWhatTheyCannotMean) {
  for (const auto& [text, complaint] : Pairs{{"0:4:2", "steps"},
                                             {"-1:", "negative"},
                                             {"0:9", "overruns"},
                                             {"3:1", "ends before"},
                                             {":,:,:", "3 axes"}}) {
    const absl::StatusOr<SlicePattern> pattern = SlicePattern::Parse(text);
    EXPECT_THAT(Complaint(pattern.ok() ? pattern->Of({8, 8}) : pattern.status()),
                HasSubstr(complaint));
  }
  EXPECT_THAT(Complaint(Shard::Parse("4/4")), HasSubstr("ranks count from 0"));
}

TEST(Runs, WalksAnySliceInRowMajorOrder) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    Shape shape(random() % 5);
    Slice slice;
    for (uint64_t& size : shape) {
      size = 1 + random() % 5;
      const uint64_t begin = random() % size;
      slice.push_back(random() % 2 == 0 ? Range{0, size}
                                        : Range{begin, begin + 1 + random() % (size - begin)});
    }
    const Runs runs(shape, slice);
    const uint64_t first = random() % Elements(slice);
    RunWalker walker(runs, first);
    for (uint64_t i = first; i < Elements(slice); ++i) {
      const uint64_t expected = reference::IndexOf(shape, reference::CoordinatesOf(slice, i));
      ASSERT_EQ(runs.GlobalOf(i), expected);
      ASSERT_EQ(walker.Next(1).begin, expected);
    }
  }
}

TEST(Initializers, ResolveToOneSpelling) {
  for (const auto& [text, resolved] :
       Pairs{{"Normal_(STD = 2e-2)", "normal(mean=0, std=0.02)"},
             {"torch.nn.init.uniform_(a=-1/4, b=math.sqrt(4),)", "uniform(low=-0.25, high=2)"},
             {"trunc_normal(std=0.5)", "truncated_normal(mean=0, std=0.5, low=-2, high=2)"},
             {"truncated_normal(std=0.5)", "truncated_normal(mean=0, std=0.5, low=-1, high=1)"},
             {"truncated_normal(low=0)", "truncated_normal(mean=0, std=1, low=0, high=inf)"},
             {"normal(3, 0)", "constant(3)"},
             {"constant(val=1.0)", "ones"},
             {"kaiming_normal(mode=fan_out, nonlinearity='linear')", "normal(mean=0, std=0.5)"},
             {"literal([[1, 2], [3, 4], [5, 6], [7, -0.0]])",
              "literal([1, 2, 3, 4, 5, 6, 7, -0.0])"}}) {
    EXPECT_EQ(FormatResolved(Must(Plan::Make(Spec(text, {4, 2}))).spec().init), resolved);
  }
}

TEST(Initializers, ErrorsSayWhatWouldBeRight) {
  for (const auto& [text, complaint] :
       Pairs{{"kaiming_unifrom", "did you mean \"kaiming_uniform\"?"},
             {"normal(0.02)", "did you mean std=0.02?"},
             {"normal(stddev=1)", "did you mean \"std\"?"},
             {"normal(0, 1, std=2)", "given twice"},
             {"normal(std=-1)", "negative"},
             {"normal(std=0/0)", "NaN"},
             {"normal(std=2**3)", "no power operator"},
             {"normal(std=1e38)", "too large for f32"},
             {"uniform(2, 1)", "reversed"},
             {"uniform(-3e38, 3e38)", "width"},
             {"uniform(1.00000001, 1.00000002)", "no f32"},
             {"truncated_normal(0, 1, 11, 12)", "10 std"},
             {"truncated_normal(0, 1, 0, 0.0009)", "2^-10"},
             {"kaiming_normal(mode='fan_avg')", "fan_in or fan_out"},
             {"kaiming_normal(nonlinearity='gelu')", "unknown nonlinearity"},
             {"he_normal(in_axis=0, out_axis=-2)", "named twice"},
             {"dirac", "3, 4 or 5 dimensions"},
             {"literal([1, 2, 3])", "trailing axes"},
             {"literal([[1, 2, 3, 4], [5, 6, 7, 8]])", "has shape [2, 4]"},
             {"constant", "value is missing"},
             {"bits", "u32"}}) {
    absl::StatusOr<Initializer> init = ParseInitializer(text);
    EXPECT_THAT(init.ok() ? Complaint(Plan::Make({"", {4, 2}, *init})) : Complaint(init),
                HasSubstr(complaint));
  }
  EXPECT_THAT(Complaint(Plan::Make(Spec("normal(std=11000)", {1}, Dtype::kF16))),
              HasSubstr("too large for f16"));
  EXPECT_THAT(Complaint(Plan::Make(Spec("constant(256)", {1}, Dtype::kU8))), HasSubstr("0 to 255"));
  EXPECT_THAT(Complaint(Plan::Make(Spec("orthogonal", {16385, 16384}))), HasSubstr("2^28"));
}

TEST(Steps, KeepTheirMeaningWhenRespelt) {
  for (const auto& [text, spelt] : Pairs{{"x-(1-x)", "x - (1 - x)"},
                                         {"((x))*2/(3*x)", "x * 2 / (3 * x)"},
                                         {"-(x+1)", "-(x + 1)"},
                                         {"-(-(x+1))", "x + 1"},
                                         {"-(-(x*2))*3", "x * 2 * 3"},
                                         {"MAX(exp(x),1/4)", "max(exp(x), 0.25)"}}) {
    EXPECT_EQ(FormatStep(Must(ParseStep(text))), spelt);
  }
}

TEST(Manifests, ExpandRangesTiesAndStreamNames) {
  const Model model = Must(ModelOf(
      "seed: 3\ntensors:\n  a.{0..1}.{7..8}: {shape: 2, init: normal, stream_name: 'old.{0..3}'}\n"
      "  c: {same_as: b}\n  b: {same_as: a.1.7}\n"));
  EXPECT_THAT(model.Names(), testing::ElementsAre("a.0.7", "a.0.8", "a.1.7", "a.1.8", "c", "b"));
  EXPECT_EQ(model.tensors[2].plan->spec().sequence.stream, StreamOf("old.2"));
  EXPECT_EQ(model.tensors[4].plan, model.tensors[2].plan);
}

TEST(Manifests, OverridesReplaceOnlyDefaults) {
  const Model model = Must(ModelOf(
      "tensors:\n  m: {shape: 2x2, init: normal}\n  v: {shape: 2, init: normal}\n"
      "  own: {shape: 2x2, init: normal, dtype: f32, seed: 5}\n  raw: {shape: 2, init: bits}\n",
      {9, Dtype::kF8E4m3fn, Scaling::kRow}));
  std::vector<std::string> plans;
  plans.reserve(model.tensors.size());
  for (const Model::Tensor& t : model.tensors) {
    plans.push_back(absl::StrCat(Info(t.plan->spec().dtype).name, " ", Name(t.plan->spec().scaling),
                                 " ", t.plan->spec().sequence.seed));
  }
  EXPECT_THAT(plans, testing::ElementsAre("f8_e4m3fn dynamic:row 9", "bf16 none 9", "f32 none 5",
                                          "u32 none 9"));
}

TEST(Manifests, ErrorsNameFileLineTensorAndField) {
  const std::string ones = "shape: 2x2, init: ones";
  const Pairs cases = {
      {"seed: 1\ntensors:\n  w:\n    shape: [2]\n    init: nromal\n",
       "m.yaml:5: w: init: unknown initializer \"nromal\"; did you mean \"normal\"?"},
      {"seed: 1\ntensors:\n  w:\n    shape: [2]\n    init: eye\n",
       "m.yaml:5: w: init: eye needs 2"},
      {"format: 2\nnovelty: 1\n", "m.yaml:1: format: unknown format 2"},
      {"tensors:\n  w: {" + ones + "}\n", "no default seed"},
      {"", "the file is empty"},
      {"seed: 1\ntensors:\n\tw: 1\n", "not tabs"},
      {"seed: 1\nseed: 2\n", "m.yaml:2: duplicate \"seed\""},
      {"seed: 010\n", "leading zero"},
      {"tensors:\n  w{0..1}: {shape:[4], init: ones}\n", "put a blank after each key's colon"},
      {"tensors:\n  - a: {}\n  b{0..1}: {}\n", "on line 2 starts a list"},
      {"seed:\u00a01\ntensors: {}\n", "line 1 holds a no-break space"},
      {OneTensor(ones) + "---\nseed: 2\n", "second YAML document"},
      {OneTensor("shape: 2, init: normal(mean=0, std=1)"), "needs quotes"},
      {OneTensor(ones + ", then: [max(x, 0)]"), "needs quotes"},
      {OneTensor("shape: 4*768, init: ones"), "could be a product"},
      {OneTensor("shape: 1, init: constant(9007199254740993.0), dtype: i64"), "every digit"},
      {"seed: 9007199254740993.0\n", "every digit"},
      {"tensors:\n  a.{0..n}: {" + ones + "}\n", "{FIRST..LAST}"},
      {"tensors:\n  a.{0-2}: {" + ones + "}\n", "{FIRST..LAST}"},
      {OneTensor(ones + ", dtpye: f32"), "did you mean \"dtype\"?"},
      {OneTensor(ones + ", zero_rows: [2]"), "zero_rows: the shape [2, 2] has no row 2"},
      {OneTensor(ones + ", dtype: f8_e5m2, scaling: delayed"), "Only supports dynamic scaling"},
      {OneTensor(ones + ", scaling: dynamic"), "needs an fp8 dtype"},
      {OneTensor(ones + ", dtype: f8_e5m2, scaling: dynamic") + "  w_scale: {" + ones + "}\n",
       "clashes"},
      {OneTensor("same_as: w"), "circle"},
      {OneTensor(ones) + "  v: {same_as: x}\n", "there is no tensor \"x\""},
      {"seed: 1\ntensors:\n  a{0..2}: {" + ones + "}\n  a1: {" + ones + "}\n",
       "duplicate name \"a1\""},
      {"seed: 1\ntensors:\n  a{0..1000}{0..999}: {" + ones + "}\n", "1,000,000 tensors"},
      {std::string(40, '[') + std::string(40, ']'), "32 deep"},
      {"#" + std::string(64 << 20, ' '), "64 MiB"}};
  for (const auto& [text, complaint] : cases) {
    EXPECT_THAT(Complaint(ModelOf(text)), HasSubstr(complaint));
  }
}

TEST(Manifests, AliasBombsAreRefused) {
  std::string text = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 25; ++i) {
    const std::string alias = absl::StrCat("*a", i - 1, ", ");
    absl::StrAppend(&text, "a", i, ": &a", i, " [", alias, alias, alias, alias, "]\n");
  }
  EXPECT_THAT(Complaint(ModelOf(text)), HasSubstr("aliases expand"));
}

TEST(Text, StaysTextOnATerminal) {
  EXPECT_EQ(Printable("caf\u00e9.0"), "caf\u00e9.0");
  EXPECT_EQ(Printable("a\033[2J\n\xff"), R"("a\u001b[2J\n\ufffd")");
}

}  // namespace
}  // namespace sameseed::test
