#include "proto/response.h"

#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <climits>

#include "absl/container/flat_hash_set.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/spec/digest.h"
#include "sameseed/v1/sameseed.pb.h"

namespace sameseed::wire {
namespace {

namespace protobuf = google::protobuf;
using protobuf::internal::WireFormatLite;

constexpr uint32_t kDataTag = v1::GenerateResponse::kDataFieldNumber << 3 | 2;

constexpr size_t kPageBytes = 1 << 20;

absl::Status Damaged() { return absl::DataLossError("the response was damaged on its way"); }

template <typename Message>
absl::StatusOr<Message*> Parse(absl::string_view bytes, protobuf::Arena& arena) {
  Message* message = Message::default_instance().New(&arena);
  if (!message->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return Damaged();
  return message;
}

template <typename Message>
void SetForm(const Task& task, Message& output) {
  output.set_name(task.name);
  output.set_dtype(static_cast<v1::Dtype>(task.region.dtype));
  output.mutable_shape()->Add(task.region.shape.begin(), task.region.shape.end());
  for (const Range range : task.region.whole() ? Slice() : task.region.slice) {
    v1::Range& axis = *output.mutable_slice()->add_axes();
    axis.set_begin(range.begin);
    axis.set_end(range.end);
  }
}

void SetOutput(const Task& task, const Checksum& checksum, v1::Output& output) {
  SetForm(task, output);
  output.set_crc64(checksum.crc64);
  output.set_share(checksum.share);
}

}  // namespace

std::string SerializeSegments(absl::Span<const Segment> segments, absl::Span<const Task> tasks) {
  protobuf::Arena arena;
  auto& message = *v1::GenerateResponse::default_instance().New(&arena);
  uint64_t size = 0;
  for (const Segment& segment : segments) {
    v1::GenerateResponse::Segment& added = *message.add_segments();
    added.set_output(segment.output);
    added.set_offset(segment.offset);
    added.set_size(segment.size);
    if (segment.result) SetOutput(tasks[segment.output], *segment.result, *added.mutable_result());
    size += segment.size;
  }
  std::array<uint8_t, 16> prefix = {kDataTag};
  uint8_t* end = protobuf::io::CodedOutputStream::WriteVarint64ToArray(size, &prefix[1]);
  return message.SerializeAsString().append(prefix.data(), end);
}

absl::StatusOr<Segments> ParseSegments(absl::string_view bytes) {
  // Finds the data and parses what is round it, so that the data is never copied.
  Segments parsed;
  std::string rest;
  protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                       static_cast<int>(bytes.size()));
  for (size_t start = 0; start < bytes.size(); start = input.CurrentPosition()) {
    const uint32_t tag = input.ReadTag();
    int size = 0;
    if (tag == kDataTag && input.ReadVarintSizeAsInt(&size) && input.Skip(size)) {
      parsed.data = bytes.substr(input.CurrentPosition() - size, size);
    } else if (tag != kDataTag && WireFormatLite::SkipField(&input, tag)) {
      rest.append(&bytes[start], input.CurrentPosition() - start);
    } else {
      return Damaged();
    }
  }
  protobuf::Arena arena;
  SAMESEED_ASSIGN_OR_RETURN(const auto* message, Parse<v1::GenerateResponse>(rest, arena));
  uint64_t total = 0;
  for (const v1::GenerateResponse::Segment& segment : message->segments()) {
    parsed.segments.push_back({segment.output(), segment.offset(), segment.size(), std::nullopt});
    if (segment.has_result()) {
      parsed.segments.back().result = {segment.result().crc64(), segment.result().share()};
    }
    total = SaturatingAdd(total, segment.size());
  }
  if (total != parsed.data.size()) return Damaged();
  return parsed;
}

std::string SerializeChecksums(absl::Span<const Task> tasks, absl::Span<const Checksum> checksums,
                               const Selection* model) {
  protobuf::Arena arena;
  auto& message = *v1::ChecksumResponse::default_instance().New(&arena);
  std::vector<DigestEntry> whole;
  absl::flat_hash_set<absl::string_view> names;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    SetOutput(task, checksums[i], *message.add_outputs());
    if (task.region.whole() && !task.partial() && names.insert(task.name).second) {
      whole.push_back({task.name, task.region.dtype, task.region.shape, checksums[i].crc64});
    }
  }
  if (model != nullptr) {
    message.set_digest(Digest(*model, [&](size_t i) { return checksums[i].crc64; }).value_or(""));
  } else if (whole.size() == tasks.size()) {
    message.set_digest(Digest(std::move(whole)));
  }
  return message.SerializeAsString();
}

absl::StatusOr<std::vector<Checksum>> ParseChecksums(absl::string_view bytes, size_t expected) {
  protobuf::Arena arena;
  SAMESEED_ASSIGN_OR_RETURN(const auto* message, Parse<v1::ChecksumResponse>(bytes, arena));
  std::vector<Checksum> checksums;
  for (const v1::Output& output : message->outputs()) {
    checksums.push_back({output.crc64(), output.share()});
  }
  if (checksums.size() != expected) return Damaged();
  return checksums;
}

std::string SerializeStatistics(absl::Span<const Task> tasks, absl::Span<const Statistics> all) {
  v1::StatsResponse message;
  for (size_t i = 0; i < tasks.size(); ++i) {
    v1::StatsResponse::Statistics& output = *message.add_outputs();
    output.set_name(tasks[i].name);
    output.set_count(all[i].count);
    output.set_min(all[i].min);
    output.set_max(all[i].max);
    output.set_amax(all[i].amax);
    output.set_mean(all[i].mean);
    output.set_std(all[i].std);
    output.mutable_histogram()->Add(all[i].histogram.begin(), all[i].histogram.end());
  }
  return message.SerializeAsString();
}

absl::StatusOr<std::vector<Statistics>> ParseStatistics(absl::string_view bytes, size_t expected) {
  protobuf::Arena arena;
  SAMESEED_ASSIGN_OR_RETURN(const auto* message, Parse<v1::StatsResponse>(bytes, arena));
  std::vector<Statistics> all;
  for (const v1::StatsResponse::Statistics& s : message->outputs()) {
    all.push_back({s.count(), s.min(), s.max(), s.amax(), s.mean(), s.std(),
                   std::vector<uint64_t>(s.histogram().begin(), s.histogram().end())});
  }
  if (all.size() != expected) return Damaged();
  return all;
}

absl::StatusOr<std::string> SerializeListing(const Selection& selection, Page page) {
  const size_t tensors = selection.tasks.size();
  const size_t named = tensors + selection.ties.size();
  const size_t count = named + selection.computed.size();
  if (page.first > count) return BadInput("page_token: is from the listing of another model");
  v1::ListTensorsResponse message;
  size_t item = page.first;
  const auto is_full = [&](uint64_t bytes) {
    return page.most != 0 && (item - page.first == page.most || bytes >= 2 * kPageBytes);
  };
  for (uint64_t bytes = 0; item < count && !is_full(bytes); ++item, bytes += 6) {
    if (item < tensors) {
      v1::ListTensorsResponse::Tensor& tensor = *message.add_tensors();
      SetForm(selection.tasks[item], tensor);
      tensor.set_size(selection.tasks[item].bytes());
      bytes += tensor.ByteSizeLong();
    } else if (item < named) {
      v1::ListTensorsResponse::Tie& tie = *message.add_ties();
      tie.set_name(selection.ties[item - tensors].first);
      tie.set_same_as(selection.ties[item - tensors].second);
      bytes += tie.ByteSizeLong();
    } else {
      message.add_computed(selection.computed[item - named]->name);
      bytes += selection.computed[item - named]->name.size();
    }
  }
  if (item < count) message.set_next_page_token(absl::StrCat(item));
  return message.SerializeAsString();
}

std::string SerializeLock(absl::string_view text, const std::string& digest, bool paged) {
  std::string bytes;
  v1::LockResponse message;
  while (paged && text.size() > kPageBytes + 4) {
    size_t size = kPageBytes;
    while ((text[size] & 0xC0) == 0x80) ++size;  // A string holds whole characters.
    message.set_lock(std::string(text.substr(0, size)));
    message.AppendToString(&bytes);
    text.remove_prefix(size);
  }
  message.set_lock(std::string(text));
  message.set_digest(digest);
  message.AppendToString(&bytes);
  return bytes;
}

std::vector<absl::string_view> PagesOf(absl::string_view answer) {
  std::vector<absl::string_view> pages;
  do {
    protobuf::io::CodedInputStream input(
        reinterpret_cast<const uint8_t*>(answer.data()),
        static_cast<int>(std::min<size_t>(answer.size(), INT_MAX)));
    size_t size = 0;
    for (; size < std::min(answer.size(), kPageBytes); size = input.CurrentPosition())
      WireFormatLite::SkipField(&input, input.ReadTag());
    pages.push_back(answer.substr(0, size));
    answer.remove_prefix(size);
  } while (!answer.empty());
  return pages;
}

std::string SerializeCheck(const Selection& selection, const ReportCheck& check,
                           const std::string& digest) {
  v1::CheckResponse message;
  message.set_ok(check.fault_count() == 0);
  if (message.ok()) message.set_digest(digest);
  message.set_fault_count(check.fault_count());
  for (const Fault& fault : check.faults()) {
    v1::CheckResponse::Fault& added = *message.add_faults();
    added.set_name(fault.name);
    if (fault.rank) added.set_rank(*fault.rank);
    added.set_problem(fault.problem);
  }
  for (const Model::Computed* buffer : selection.computed) message.add_unchecked(buffer->name);
  return message.SerializeAsString();
}

std::string SerializeProgress(const Headway& headway) {
  v1::LockResponse message;
  message.mutable_progress()->set_done(headway.done);
  message.mutable_progress()->set_total(headway.total);
  message.mutable_progress()->set_queued(headway.queued);
  return message.SerializeAsString();
}

std::optional<Headway> ParseProgress(absl::string_view bytes) {
  v1::LockResponse message;
  if (bytes.empty() || bytes[0] != (v1::LockResponse::kProgressFieldNumber << 3 | 2) ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return std::nullopt;
  }
  return Headway{message.progress().done(), message.progress().total(),
                 message.progress().queued()};
}

std::string SerializeCapabilities(const Capabilities& capabilities) {
  v1::Capabilities message;
  message.set_version(capabilities.version);
  for (const uint32_t format : capabilities.formats) message.add_formats(format);
  for (const std::string& dtype : capabilities.dtypes) message.add_dtypes(dtype);
  for (const std::string& name : capabilities.initializers) message.add_initializers(name);
  for (const BackendReport& report : capabilities.backends) {
    v1::Capabilities::Backend& backend = *message.add_backends();
    backend.set_name(report.name);
    backend.set_in_use(report.in_use);
    backend.set_problem(report.problem);
  }
  message.set_threads(capabilities.threads);
  message.set_max_work(capabilities.max_work);
  return message.SerializeAsString();
}

absl::StatusOr<Capabilities> ParseCapabilities(absl::string_view bytes) {
  protobuf::Arena arena;
  SAMESEED_ASSIGN_OR_RETURN(const auto* message, Parse<v1::Capabilities>(bytes, arena));
  Capabilities capabilities;
  capabilities.version = message->version();
  capabilities.formats.assign(message->formats().begin(), message->formats().end());
  capabilities.dtypes.assign(message->dtypes().begin(), message->dtypes().end());
  capabilities.initializers.assign(message->initializers().begin(), message->initializers().end());
  for (const v1::Capabilities::Backend& backend : message->backends()) {
    capabilities.backends.push_back({backend.name(), backend.in_use(), backend.problem()});
  }
  capabilities.threads = message->threads();
  capabilities.max_work = message->max_work();
  return capabilities;
}

}  // namespace sameseed::wire
