#include "client/cpp/download.h"

#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/request_writer.h"

namespace sameseed::client {
namespace {

absl::Status OutOfStep() {
  return absl::DataLossError("the stream was damaged on its way: bytes are missing or repeated");
}

}  // namespace

Download::Download(const Portion& portion, Write write)
    : portion_(portion), write_(std::move(write)) {}

std::string Download::NextRequest() {
  first_in_call_ = checksums_.size();
  return wire::SerializeRequest(wire::Method::kGenerate,
                                absl::MakeSpan(portion_.tasks).subspan(first_in_call_), offset_, 0);
}

absl::StatusOr<bool> Download::Receive(absl::string_view message) {
  SAMESEED_ASSIGN_OR_RETURN(const wire::Segments parsed, wire::ParseSegments(message));
  const auto* bytes = reinterpret_cast<const uint8_t*>(parsed.data.data());
  for (const wire::Segment& segment : parsed.segments) {
    SAMESEED_RETURN_IF_ERROR(Take(segment, bytes));
    bytes += segment.size;
  }
  return checksums_.size() == portion_.tasks.size();
}

absl::Status Download::Take(const wire::Segment& segment, const uint8_t* bytes) {
  const size_t index = checksums_.size();
  if (index == portion_.tasks.size() || first_in_call_ + segment.output != index)
    return OutOfStep();
  const Task& task = portion_.tasks[index];
  const uint64_t elements = ElementsIn(task.region.dtype, segment.size);
  const uint64_t left = task.bytes() - offset_;
  if (segment.offset != offset_ || segment.size > left || task.BytesOf(elements) != segment.size ||
      (segment.result && segment.size != left)) {
    return OutOfStep();
  }
  if (!hasher_) hasher_.emplace(task.region, task.range.begin);
  hasher_->Update(bytes, elements);
  if (segment.size > 0) SAMESEED_RETURN_IF_ERROR(write_(index, offset_, {bytes, segment.size}));
  offset_ += segment.size;
  headway_ += segment.size + (segment.result ? 1 : 0);
  if (!segment.result) return absl::OkStatus();

  const Checksum received = hasher_->Finish();
  if (received != *segment.result) {
    const bool crc = received.crc64 != segment.result->crc64;
    return absl::DataLossError(absl::StrCat(
        "DATA_LOSS: the bytes of ", Excerpt(task.name), " have ", crc ? "crc64 " : "share ",
        FormatCrc(crc ? received.crc64 : received.share), ", but the server sent them with ",
        FormatCrc(crc ? segment.result->crc64 : segment.result->share)));
  }
  checksums_.push_back(received);
  hasher_.reset();
  offset_ = 0;
  return absl::OkStatus();
}

}  // namespace sameseed::client
