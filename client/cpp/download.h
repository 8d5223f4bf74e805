// Receiving one portion's stream, over as many calls as it takes.
#ifndef SAMESEED_CLIENT_CPP_DOWNLOAD_H_
#define SAMESEED_CLIENT_CPP_DOWNLOAD_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/cpp/portions.h"
#include "core/engine/generator.h"
#include "proto/response.h"

namespace sameseed::client {

// Checksums every byte itself, and compares with what the server says.
class Download {
 public:
  // `write` is given a task's index in the portion, and an offset in that task.
  using Write = std::function<absl::Status(size_t, uint64_t, absl::Span<const uint8_t>)>;

  Download(const Portion& portion, Write write);

  // Starts a call: the request for everything that has not arrived yet.
  std::string NextRequest();

  // Takes a GenerateResponse of that call, and returns whether the portion is now complete.
  absl::StatusOr<bool> Receive(absl::string_view message);

  // Grows whenever something arrives.
  uint64_t headway() const { return headway_; }

  // Once complete.
  const std::vector<Checksum>& checksums() const { return checksums_; }

 private:
  absl::Status Take(const wire::Segment& segment, const uint8_t* bytes);

  const Portion& portion_;
  const Write write_;
  std::vector<Checksum> checksums_;  // Of the tasks that are complete.
  size_t first_in_call_ = 0;
  uint64_t offset_ = 0;  // In the task that is under way.
  std::optional<Hasher> hasher_;
  uint64_t headway_ = 0;
};

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_DOWNLOAD_H_
