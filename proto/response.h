// Results to and from serialized responses. A response that does not parse is DATA_LOSS.
#ifndef SAMESEED_PROTO_RESPONSE_H_
#define SAMESEED_PROTO_RESPONSE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/check/reports.h"
#include "core/engine/generator.h"
#include "proto/request.h"

namespace sameseed::wire {

struct Segment {
  size_t output = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  std::optional<Checksum> result;
};

// All of a GenerateResponse up to its data. The segments' bytes can be sent after it with no copy.
std::string SerializeSegments(absl::Span<const Segment> segments, absl::Span<const Task> tasks);

struct Segments {
  std::vector<Segment> segments;  // Their sizes add up to that of the data.
  absl::string_view data;         // Within the bytes that were parsed.
};
absl::StatusOr<Segments> ParseSegments(absl::string_view bytes);

// With no `model`, the digest is that of the tasks themselves.
std::string SerializeChecksums(absl::Span<const Task> tasks, absl::Span<const Checksum> checksums,
                               const Selection* model);
absl::StatusOr<std::vector<Checksum>> ParseChecksums(absl::string_view bytes, size_t expected);

std::string SerializeStatistics(absl::Span<const Task> tasks, absl::Span<const Statistics> all);
absl::StatusOr<std::vector<Statistics>> ParseStatistics(absl::string_view bytes, size_t expected);

absl::StatusOr<std::string> SerializeListing(const Selection& selection, Page page);

// If `paged`, the result makes sense only once it has been cut into pages.
std::string SerializeLock(absl::string_view text, const std::string& digest, bool paged);

// Cuts a serialized answer between its fields, into messages of about 1 MiB. There is at least one.
std::vector<absl::string_view> PagesOf(absl::string_view answer);

// The digest is sent only if there is no fault.
std::string SerializeCheck(const Selection& selection, const ReportCheck& check,
                           const std::string& digest);

struct Headway {
  uint64_t done = 0;
  uint64_t total = 0;
  bool queued = false;
};

// A message of progress alone, which is the same bytes in every streamed response.
std::string SerializeProgress(const Headway& headway);

// Empty for any other message.
std::optional<Headway> ParseProgress(absl::string_view bytes);

std::string SerializeCapabilities(const Capabilities& capabilities);
absl::StatusOr<Capabilities> ParseCapabilities(absl::string_view bytes);

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_RESPONSE_H_
