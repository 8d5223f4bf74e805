// Tokens, and their files being replaced.
#include "server/secrets.h"

#include <gmock/gmock.h>

#include "tests/support/requests.h"
#include "tests/support/scratch.h"

namespace sameseed::server {
namespace {

TEST(Secrets, AcceptOnlyABearerOfAListedToken) {
  const test::Scratch scratch;
  const auto secrets =
      test::Must(Secrets::Load({.tokens = scratch.Write("tokens", "one\n\ntwo\n")}));
  for (const char* header : {"Bearer one", "bearer two"}) EXPECT_TRUE(secrets->Accepts(header));
  for (const char* header : {"", "one", "Bearer ", "Bearer on", "Basic one"})
    EXPECT_FALSE(secrets->Accepts(header));
}

TEST(Secrets, KeepWhatWasLastValid) {
  const test::Scratch scratch;
  const auto secrets = test::Must(Secrets::Load({.tokens = scratch.Write("tokens", "old")}));
  scratch.Write("tokens", "");
  secrets->Reload();
  EXPECT_TRUE(secrets->Accepts("Bearer old"));
  scratch.Write("tokens", "new");
  secrets->Reload();
  EXPECT_TRUE(secrets->Accepts("Bearer new"));
  EXPECT_FALSE(secrets->Accepts("Bearer old"));
}

}  // namespace
}  // namespace sameseed::server
