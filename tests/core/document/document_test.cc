// JSON, near-JSON and UTF-16.
#include "core/document/document.h"

#include <gmock/gmock.h>

#include "core/base/document_text.h"
#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

using document::Document;
using testing::HasSubstr;

std::string Shown(const document::Node& node) {
  std::string text = node.kind == document::Node::kNull ? "~" : node.text;
  for (const document::Node* child : node.children) text += "<" + Shown(*child) + ">";
  return text + (node.kind == document::Node::kScalar ? "@" + std::to_string(node.line) : "");
}

std::string Read(const std::string& bytes) {
  const absl::StatusOr<std::string> text = DecodeText(bytes);
  const auto parsed = text.ok() ? Document::Parse(*text) : text.status();
  return parsed.ok() ? Shown(parsed->root()) : std::string(parsed.status().message());
}

TEST(Json, KeepsNumbersAsWrittenAndKnowsTheirLines) {
  EXPECT_EQ(
      Read("{\"a\"\n:\n\t[18446744073709551615\n,1.50E2,\n-3,true,null],\"<<\":"
           "99999999999999999999}"),
      "<a@1><<18446744073709551615@3><1.50E2@4><-3@5><true@5><~>><<<@5><99999999999999999999@5>");
}

TEST(Json, RefusesRepeatedKeysAndDeepNesting) {
  EXPECT_EQ(Read("{\"a\": 1,\n\"\\u0061\": 2}"), "2: duplicate \"a\", first given on line 1");
  EXPECT_THAT(Read("{\"a\":" + std::string(100000, '[')), HasSubstr("32 deep"));
}

TEST(Json, ThatIsNotStrictIsYamlWithTheSameStrings) {
  const std::string key(2000, 'k');
  for (const char* ending : {"}", ",}", "} # note"}) {
    EXPECT_EQ(Read("{\"\\ud83d\\ude00 \u2028\": \"\x7f\", \"" + key + "\": 1" + ending),
              "<\U0001F600 \u2028@1><\x7f@1><" + key + "@1><1@1>");
  }
  EXPECT_EQ(Read("{a: 'say \"hi\"', b: \"\\x41\"}"), "<a@1><say \"hi\"@1><b@1><A@1>");
  EXPECT_EQ(Read(R"({'a"x\/y"b': 1})"), R"(<a"x\/y"b@1><1@1>)");
  EXPECT_THAT(Read("{\"a\": 1\n\"b\": 2}"), HasSubstr("2: invalid YAML"));
}

TEST(Utf16, IsReadInEitherOrderWithOrWithoutAMark) {
  const std::u16string text = u"\uFEFFa: \U0001F600\u00e9";
  std::string little(reinterpret_cast<const char*>(text.data()), 2 * text.size());
  std::string big = little;
  for (size_t i = 0; i < big.size(); i += 2) std::swap(big[i], big[i + 1]);
  for (const std::string& bytes : {little, big, little.substr(2), big.substr(2)}) {
    EXPECT_EQ(Read(bytes), "<a@1><\U0001F600\u00e9@1>");
  }
  EXPECT_THAT(Read(little.substr(0, 10)), HasSubstr("broken character"));
}

TEST(FirstKey, IgnoresCommentsAndWhateverFollows) {
  EXPECT_EQ(document::FirstKey("# lock: 1\n---\nseed: 1\nlock: 1\n"), "seed");
  EXPECT_EQ(document::FirstKey("lock: 1\n<<<<<<< ours\n]]"), "lock");
  EXPECT_EQ(document::FirstKey("{\"lock\": 1"), "lock");
  for (const char* text : {"", "lock", "[lock: 1]", "{{lock: 1}: 2}"})
    EXPECT_EQ(document::FirstKey(text), "");
}

}  // namespace
}  // namespace sameseed::test
