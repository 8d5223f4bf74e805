// sameseed.h for C++17: handles that free themselves, and errors as exceptions. That header says
// what each call promises, and from which threads it may be made.
#ifndef SAMESEED_SAMESEED_HPP_
#define SAMESEED_SAMESEED_HPP_

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sameseed.h"

namespace sameseed::api {

class Error : public std::runtime_error {
 public:
  explicit Error(sameseed_status status)
      : std::runtime_error(sameseed_last_error()), status_(status) {}

  sameseed_status status() const { return status_; }

 private:
  sameseed_status status_;
};

inline void Check(sameseed_status status) {
  if (status != SAMESEED_OK) throw Error(status);
}

// Names and values, such as {{"seed", "42"}, {"shard", "0/8"}}.
using Options = std::vector<std::pair<std::string, std::string>>;

// Copies share one model.
class Model {
 public:
  static Model Open(const std::string& path, const Options& options = {}) {
    sameseed_model* model = nullptr;
    Check(sameseed_model_open(path.c_str(), Handle(options).get(), &model));
    return Model(model);
  }

  static Model Parse(std::string_view text, const Options& options = {}) {
    sameseed_model* model = nullptr;
    Check(sameseed_model_parse(text.data(), text.size(), Handle(options).get(), &model));
    return Model(model);
  }

  size_t size() const { return sameseed_model_size(get()); }

  const sameseed_tensor& operator[](size_t tensor) const {
    const sameseed_tensor* description = nullptr;
    Check(sameseed_model_tensor(get(), tensor, &description));
    return *description;
  }

  size_t Find(const std::string& name) const {
    size_t tensor = 0;
    Check(sameseed_model_find(get(), name.c_str(), &tensor));
    return tensor;
  }

  const sameseed_model* get() const { return model_.get(); }

 private:
  explicit Model(sameseed_model* model) : model_(model, sameseed_model_free) {}

  static std::shared_ptr<sameseed_options> Handle(const Options& options) {
    sameseed_options* made = nullptr;
    Check(sameseed_options_new(&made));
    std::shared_ptr<sameseed_options> handle(made, sameseed_options_free);
    for (const auto& [name, value] : options)
      Check(sameseed_options_set(made, name.c_str(), value.c_str()));
    return handle;
  }

  std::shared_ptr<sameseed_model> model_;
};

struct Hashes {
  std::vector<sameseed_checksum> checksums;
  std::string digest;
};

// Copies share one engine.
class Engine {
 public:
  explicit Engine(const std::string& device = "cpu", int threads = 0) {
    sameseed_engine* engine = nullptr;
    Check(sameseed_engine_new(device.c_str(), threads, &engine));
    engine_.reset(engine, sameseed_engine_free);
  }

  // With no `slice`, that of the tensor's description.
  void Fill(const Model& model, size_t tensor, const sameseed_buffer& buffer,
            const std::vector<sameseed_range>& slice = {}) const {
    Check(sameseed_fill(get(), model.get(), tensor, slice.empty() ? nullptr : slice.data(),
                        slice.size(), &buffer));
  }

  Hashes Hash(const Model& model) const {
    std::vector<sameseed_checksum> checksums(model.size());
    char digest[SAMESEED_DIGEST_SIZE];
    Check(sameseed_hash(get(), model.get(), checksums.data(), checksums.size(), digest,
                        sizeof(digest)));
    return {std::move(checksums), digest};
  }

  void Verify(const Model& model, const std::vector<std::string>& paths) const {
    std::vector<const char*> pointers(paths.size());
    for (size_t i = 0; i < paths.size(); ++i) pointers[i] = paths[i].c_str();
    Check(sameseed_verify(get(), model.get(), pointers.data(), pointers.size()));
  }

  sameseed_engine* get() const { return engine_.get(); }

 private:
  std::shared_ptr<sameseed_engine> engine_;
};

}  // namespace sameseed::api

#endif  // SAMESEED_SAMESEED_HPP_
