// What the tests of core/library start from.
#ifndef SAMESEED_TESTS_SUPPORT_LIBRARY_H_
#define SAMESEED_TESTS_SUPPORT_LIBRARY_H_

#include <gmock/gmock.h>

#include <string>

#include "core/check/verify.h"
#include "core/write/write.h"
#include "tests/support/requests.h"
#include "tests/support/scratch.h"

namespace sameseed::test {

class Library : public testing::Test {
 protected:
  static std::shared_ptr<const Weights> Open(const std::string& text,
                                             const OpenOptions& options = {}) {
    return Must(Weights::Open(Must(Manifest::Parse(text, "m.yaml")), options));
  }

  std::string LockOf(const std::string& text, const OpenOptions& options = {}) const {
    return Must(MakeLock(*Open(text, options), std::nullopt, context_)).text;
  }

  static std::string Edited(std::string text, const std::string& from, const std::string& to) {
    return text.replace(text.find(from), from.size(), to);
  }

  // As release 1.1 wrote it.
  static std::string Unsealed(std::string lock) {
    const size_t seal = lock.find("\nseal: ");
    return Edited(lock.erase(seal, lock.find('\n', seal + 1) - seal), "\nlock: 2", "\nlock: 1");
  }

  const Scratch scratch_;
  const std::unique_ptr<Engine> engine_ = CpuEngine();
  Context context_ = {*engine_, *engine_};
};

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_LIBRARY_H_
