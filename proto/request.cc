#include "proto/request.h"

#include <array>

#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/engine/statistics.h"
#include "proto/request_size.h"
#include "proto/spec.h"
#include "proto/wire.h"

namespace sameseed::wire {
namespace {

namespace protobuf = google::protobuf;

absl::StatusOr<Shard> ShardOf(const v1::Shard& message) {
  const Shard shard = {message.rank(), message.world(), message.axis()};
  SAMESEED_RETURN_IF_ERROR(At("shard", shard.Check()));
  return shard;
}

absl::StatusOr<Slice> SliceOf(const v1::TensorRequest& message, const Shape& shape,
                              bool& carries_share) {
  if (message.has_shard()) {
    SAMESEED_ASSIGN_OR_RETURN(const Shard shard, ShardOf(message.shard()));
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
  // Beyond the one task that AddTensors has charged for. Long shapes and slices are on the heap.
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge((parts.size() - 1) * 3 * sizeof(Task) +
                                             parts.size() * 6 * sizeof(Range) * slice.size()));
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

absl::StatusOr<ModelRequest> ModelOf(const v1::Model& message) {
  if (message.manifest().empty()) return BadInput("manifest: is required; send the file's text");
  if (message.only_size() > 1000) return BadInput("only: is over the limit of 1000 globs");
  ModelRequest model = {message.manifest(), message.layout()};
  if (message.has_seed()) model.overrides.seed = message.seed();
  SAMESEED_ASSIGN_OR_RETURN(model.overrides.dtype, At("dtype", FromProto(message.dtype())));
  if (message.has_scaling()) {
    SAMESEED_ASSIGN_OR_RETURN(model.overrides.scaling, At("scaling", FromProto(message.scaling())));
  }
  model.only.assign(message.only().begin(), message.only().end());
  if (message.has_shard()) {
    SAMESEED_ASSIGN_OR_RETURN(model.shard, ShardOf(message.shard()));
  }
  model.write_ties = message.write_ties();
  return model;
}

absl::Status AddReports(const v1::CheckRequest::Rank& rank, std::vector<Report>& reports) {
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(2 * sizeof(Report) * rank.outputs().size()));
  for (const v1::CheckRequest::Holding& message : rank.outputs()) {
    Report& report = reports.emplace_back(Report{rank.rank(), message.name()});
    SAMESEED_ASSIGN_OR_RETURN(report.dtype, At("ranks: dtype", FromProto(message.dtype())));
    report.shape.assign(message.shape().begin(), message.shape().end());
    for (const v1::Range& axis : message.slice().axes())
      report.slice.push_back({axis.begin(), axis.end()});
    if (message.has_crc64()) report.crc64 = message.crc64();
    if (message.has_share()) report.share = message.share();
  }
  return absl::OkStatus();
}

template <typename Message>
absl::Status AddTensors(const Message& message, std::vector<Task>& tasks) {
  if (!message.has_format() && !message.has_model())
    return BadInput("format: is required; set it to ", format::kVersion);
  if (message.has_format()) SAMESEED_RETURN_IF_ERROR(At("format", CheckFormat(message.format())));
  if (message.has_model() && !message.tensors().empty())
    return BadInput("give either tensors or a model, not both");
  Budget budget;
  SAMESEED_RETURN_IF_ERROR(
      Allowance::Charge((sizeof(Plan) + sizeof(Task)) * message.tensors().size()));
  tasks.reserve(message.tensors_size());
  for (int i = 0; i < message.tensors_size(); ++i) {
    const absl::Status status = AppendOutputs(message.tensors(i), message.format(), budget, tasks);
    if (status.ok()) continue;
    return At(absl::StrCat("tensors[", i, "]"),
              At(Label(message.tensors(i).spec().name()), status));
  }
  return absl::OkStatus();
}

template <typename Message>
absl::StatusOr<Request> Parse(absl::string_view bytes) {
  SAMESEED_RETURN_IF_ERROR(CheckRequestSize(*Message::descriptor(), bytes));
  protobuf::Arena arena;
  Message& message = *Message::default_instance().New(&arena);
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return BadInput("the request is not a valid ", message.GetTypeName());
  }
  const size_t size = message.ByteSizeLong();
  message.DiscardUnknownFields();
  if (message.ByteSizeLong() != size) {
    return BadInput("the request has a field that this server does not know; upgrade the server");
  }
  Request request;
  if constexpr (requires { message.tensors(); }) {
    SAMESEED_RETURN_IF_ERROR(AddTensors(message, request.tasks));
  } else if (!message.has_model()) {
    return BadInput("model: is required");
  }
  if (message.has_model()) {
    SAMESEED_ASSIGN_OR_RETURN(request.model, At("model", ModelOf(message.model())));
  }
  if constexpr (std::is_same_v<Message, v1::GenerateRequest>) {
    request.resume_output = message.resume_output();
    request.resume_offset = message.resume_offset();
  } else if constexpr (std::is_same_v<Message, v1::StatsRequest>) {
    request.bins = message.has_bins() ? message.bins() : kDefaultBins;
    SAMESEED_RETURN_IF_ERROR(CheckBins(request.bins));
  } else if constexpr (std::is_same_v<Message, v1::CheckRequest>) {
    for (const auto& rank : message.ranks())
      SAMESEED_RETURN_IF_ERROR(AddReports(rank, request.reports));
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
  constexpr std::array kNames = {"Generate",    "Checksum", "Stats", "GetCapabilities",
                                 "ListTensors", "Lock",     "Check"};
  return kNames[static_cast<size_t>(method)];
}

absl::StatusOr<Request> ParseRequest(Method method, absl::string_view bytes) {
  switch (method) {
    case Method::kGenerate:
      return Parse<v1::GenerateRequest>(bytes);
    case Method::kStats:
      return Parse<v1::StatsRequest>(bytes);
    case Method::kListTensors:
      return Parse<v1::ListTensorsRequest>(bytes);
    case Method::kLock:
      return Parse<v1::LockRequest>(bytes);
    case Method::kCheck:
      return Parse<v1::CheckRequest>(bytes);
    default:
      return Parse<v1::ChecksumRequest>(bytes);
  }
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
