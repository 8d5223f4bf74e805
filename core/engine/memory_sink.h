// A sink that is the caller's memory.
#ifndef SAMESEED_CORE_ENGINE_MEMORY_SINK_H_
#define SAMESEED_CORE_ENGINE_MEMORY_SINK_H_

#include <cstring>
#include <utility>
#include <vector>

#include "core/engine/generator.h"

namespace sameseed {

class MemorySink final : public Sink {
 public:
  // One address for each task, with room for its bytes.
  explicit MemorySink(std::vector<uint8_t*> addresses) : addresses_(std::move(addresses)) {}

  absl::Status Write(size_t task, uint64_t offset, absl::Span<const uint8_t> bytes) override {
    std::memcpy(addresses_[task] + offset, bytes.data(), bytes.size());
    return absl::OkStatus();
  }

  uint8_t* Address(size_t task) override { return addresses_[task]; }

 private:
  std::vector<uint8_t*> addresses_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_MEMORY_SINK_H_
