#include "proto/request.h"

#include <google/protobuf/wire_format_lite.h>

#include <array>

#include "core/base/status.h"
#include "core/engine/statistics.h"
#include "proto/spec.h"
#include "proto/wire.h"

namespace sameseed::wire {
namespace {

namespace protobuf = google::protobuf;

absl::StatusOr<Slice> SliceOf(const v1::TensorRequest& message, const Shape& shape,
                              bool& carries_share) {
  if (message.has_shard()) {
    const Shard shard = {message.shard().rank(), message.shard().world(), message.shard().axis()};
    SAMESEED_RETURN_IF_ERROR(At("shard", shard.Check()));
    carries_share &= shard.CarriesShare(shape);
    return shard.Of(shape);
  }
  Slice slice = Whole(shape);
  const auto& axes = message.slice().axes();
  slice.resize(std::max<size_t>(slice.size(), axes.size()));
  for (int axis = 0; axis < axes.size(); ++axis)
    slice[axis] = {axes[axis].begin(), axes[axis].end()};
  SAMESEED_RETURN_IF_ERROR(At("slice", CheckSlice(slice, shape)));
  return slice;
}

absl::Status AppendOutputs(const v1::TensorRequest& message, uint32_t format, Budget& budget,
                           std::vector<Task>& tasks) {
  SAMESEED_ASSIGN_OR_RETURN(Plan plan, FromProto(message.spec(), format, budget));
  bool carries_share = !message.omit_share();
  SAMESEED_ASSIGN_OR_RETURN(const Slice slice, SliceOf(message, plan.shape(), carries_share));
  SAMESEED_RETURN_IF_ERROR(
      At(message.has_shard() ? "shard" : "slice", plan.encoding().CheckCut(slice)));
  if (!v1::Part_IsValid(message.part())) return BadInput("part: unknown part ", message.part());
  absl::Span<const Part> parts = plan.encoding().parts();
  if (message.part() != v1::PART_ALL)
    parts = parts.subspan(std::min<size_t>(message.part() - 1, parts.size()), 1);
  if (parts.empty())
    return BadInput("part: it has no ",
                    message.part() == v1::PART_SCALES ? "scales" : "global scale");
  const auto shared = std::make_shared<Plan>(std::move(plan));
  for (const Part part : parts) tasks.push_back(TaskOf(shared, slice, part, carries_share));
  if (!message.has_elements()) return absl::OkStatus();
  if (parts.size() > 1) {
    return BadInput("elements: a scaled tensor has ", parts.size() == 2 ? "two" : "three",
                    " outputs; choose one with part");
  }
  const Range range = {message.elements().begin(), message.elements().end()};
  SAMESEED_RETURN_IF_ERROR(At("elements", CheckSlice({range}, {tasks.back().range.end})));
  tasks.back().range = range;
  return absl::OkStatus();
}

struct Counts {
  size_t tensors = 0;
  size_t specs_and_parts = 0;
};

// Stops quietly at what is malformed, which parsing will refuse.
void CountMessages(const protobuf::Descriptor& type, protobuf::io::CodedInputStream& input,
                   Counts& counts) {
  using protobuf::internal::WireFormatLite;
  for (uint32_t tag = 0; (tag = input.ReadTag()) != 0;) {
    const bool delimited =
        WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    const protobuf::FieldDescriptor* field =
        delimited ? type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag)) : nullptr;
    const protobuf::Descriptor* inner = field != nullptr ? field->message_type() : nullptr;
    if (inner == nullptr) {
      if (!WireFormatLite::SkipField(&input, tag)) return;
      continue;
    }
    if (field->is_repeated() && inner != v1::Range::descriptor()) {
      ++(inner == v1::TensorRequest::descriptor() ? counts.tensors : counts.specs_and_parts);
    }
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size) || !input.IncrementRecursionDepth()) return;
    const auto outer = input.PushLimit(size);
    CountMessages(*inner, input, counts);
    input.PopLimit(outer);
    input.DecrementRecursionDepth();
  }
}

// Parsing takes far more memory for each message than the two bytes that an empty one takes.
absl::Status CheckCounts(const protobuf::Descriptor& type, absl::string_view bytes) {
  if (bytes.size() <= 2 * kMaxTensorsInRequest) return absl::OkStatus();
  protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                       static_cast<int>(bytes.size()));
  Counts counts;
  CountMessages(type, input, counts);
  if (std::max(counts.tensors, counts.specs_and_parts) <= kMaxTensorsInRequest)
    return absl::OkStatus();
  return BadInput("tensors: the request is over the limit of 100,000 ",
                  counts.tensors > kMaxTensorsInRequest ? "tensors" : "parts and sources",
                  "; split it");
}

template <typename Message>
absl::StatusOr<Request> Parse(absl::string_view bytes) {
  SAMESEED_RETURN_IF_ERROR(CheckCounts(*Message::descriptor(), bytes));
  protobuf::Arena arena;
  Message& message = *Message::default_instance().New(&arena);
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return BadInput("the request is not a valid ", message.GetTypeName());
  }
  if (!message.has_format()) return BadInput("format: is required; set it to ", format::kVersion);
  SAMESEED_RETURN_IF_ERROR(At("format", CheckFormat(message.format())));
  const size_t size = message.ByteSizeLong();
  message.DiscardUnknownFields();
  if (message.ByteSizeLong() != size) {
    return BadInput("the request has a field that this server does not know; upgrade the server");
  }
  Request request;
  Budget budget;
  request.tasks.reserve(message.tensors_size());
  for (int i = 0; i < message.tensors_size(); ++i) {
    const absl::Status status =
        AppendOutputs(message.tensors(i), message.format(), budget, request.tasks);
    if (status.ok()) continue;
    return At(absl::StrCat("tensors[", i, "]"),
              At(Label(message.tensors(i).spec().name()), status));
  }
  if constexpr (std::is_same_v<Message, v1::GenerateRequest>) {
    request.resume_offset = message.resume_offset();
    const uint64_t most = request.tasks.empty() ? 0 : request.tasks[0].bytes();
    if (request.resume_offset > most) {
      return BadInput("resume_offset: ", request.resume_offset, " is past the first output's ",
                      most, " bytes");
    }
  } else if constexpr (std::is_same_v<Message, v1::StatsRequest>) {
    request.bins = message.has_bins() ? message.bins() : kDefaultBins;
    SAMESEED_RETURN_IF_ERROR(CheckBins(request.bins));
  }
  return request;
}

void SetRange(Range range, v1::Range& message) {
  message.set_begin(range.begin);
  message.set_end(range.end);
}

// Whether one TensorRequest with PART_ALL gives the first of these tasks and those that go with it.
bool StartsWithAllParts(absl::Span<const Task> tasks) {
  const size_t count = tasks[0].encoding().parts().size();
  if (tasks.size() < count || tasks[0].partial()) return false;
  for (size_t i = 1; i < count; ++i) {
    if (!SharesPreparation(tasks[i - 1], tasks[i]) || tasks[i].partial() ||
        tasks[i].carries_share != tasks[0].carries_share)
      return false;
  }
  return true;
}

template <typename Message, typename Finish>
std::string Serialize(absl::Span<const Task> tasks, Finish finish) {
  protobuf::Arena arena;
  Message& message = *Message::default_instance().New(&arena);
  message.set_format(tasks.empty() ? format::kVersion : tasks[0].plan->format());
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    v1::TensorRequest& tensor = *message.add_tensors();
    ToProto(*task.plan, *tensor.mutable_spec());
    if (task.slice != Whole(task.plan->shape())) {
      for (const Range range : task.slice) SetRange(range, *tensor.mutable_slice()->add_axes());
    }
    tensor.set_omit_share(!task.carries_share);
    if (task.partial()) SetRange(task.range, *tensor.mutable_elements());
    if (StartsWithAllParts(tasks.subspan(i))) {
      i += task.encoding().parts().size() - 1;
    } else if (task.encoding().scaled()) {
      tensor.set_part(static_cast<v1::Part>(static_cast<int>(task.part) + 1));
    }
  }
  finish(message);
  return message.SerializeAsString();
}

}  // namespace

absl::string_view Name(Method method) {
  constexpr std::array<absl::string_view, 4> kNames = {"Generate", "Checksum", "Stats",
                                                       "GetCapabilities"};
  return kNames[static_cast<size_t>(method)];
}

absl::StatusOr<Request> ParseRequest(Method method, absl::string_view bytes) {
  if (method == Method::kGenerate) return Parse<v1::GenerateRequest>(bytes);
  return method == Method::kStats ? Parse<v1::StatsRequest>(bytes)
                                  : Parse<v1::ChecksumRequest>(bytes);
}

std::string SerializeRequest(Method method, absl::Span<const Task> tasks, uint64_t resume_offset,
                             uint32_t bins) {
  if (method == Method::kGenerate) {
    return Serialize<v1::GenerateRequest>(tasks,
                                          [&](auto& m) { m.set_resume_offset(resume_offset); });
  }
  if (method == Method::kStats) {
    return Serialize<v1::StatsRequest>(tasks, [&](auto& m) { m.set_bins(bins); });
  }
  return Serialize<v1::ChecksumRequest>(tasks, [](auto& /*message*/) {});
}

}  // namespace sameseed::wire
