// A folder for one test, which is removed with all that it holds.
#ifndef SAMESEED_TESTS_SUPPORT_SCRATCH_H_
#define SAMESEED_TESTS_SUPPORT_SCRATCH_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace sameseed::test {

class Scratch {
 public:
  Scratch() : folder_(std::filesystem::temp_directory_path() / "sameseed-test-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) std::abort();
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }

  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& bytes) const {
    std::ofstream(Path(name)) << bytes;
    return Path(name);
  }

 private:
  std::string folder_;
};

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_SCRATCH_H_
