#include "proto/request.h"

#include "absl/strings/numbers.h"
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

absl::Status AppendOutputs(const v1::TensorRequest& message, SpecPlanner& planner,
                           std::vector<Task>& tasks) {
  SAMESEED_ASSIGN_OR_RETURN(Plan plan, planner.PlanOf(message.spec()));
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

absl::StatusOr<std::vector<Report>> ReportsOf(const v1::CheckRequest& request) {
  size_t count = 0;
  for (const v1::CheckRequest::Rank& rank : request.ranks()) count += rank.outputs_size();
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(sizeof(Report) * count));
  std::vector<Report> reports;
  reports.reserve(count);
  for (const v1::CheckRequest::Rank& rank : request.ranks()) {
    for (const v1::CheckRequest::Holding& message : rank.outputs()) {
      Report& report = reports.emplace_back(Report{rank.rank(), message.name()});
      SAMESEED_ASSIGN_OR_RETURN(report.dtype, At("ranks: dtype", FromProto(message.dtype())));
      report.shape.assign(message.shape().begin(), message.shape().end());
      for (const v1::Range& axis : message.slice().axes())
        report.slice.push_back({axis.begin(), axis.end()});
      if (message.has_crc64()) report.crc64 = message.crc64();
      if (message.has_share()) report.share = message.share();
    }
  }
  return reports;
}

absl::StatusOr<Page> PageOf(const v1::ListTensorsRequest& request) {
  if (request.page_size() < 0) return BadInput("page_size: is negative");
  Page page = {0, static_cast<uint64_t>(request.page_size())};
  if (request.page_token().empty()) return page;
  if (!absl::SimpleAtoi(request.page_token(), &page.first))
    return BadInput("page_token: must be the next_page_token of an earlier answer");
  if (page.most == 0) page.most = UINT64_MAX;
  return page;
}

template <typename Message>
absl::Status AddTensors(const Message& message, std::vector<Task>& tasks) {
  if (!message.has_format() && !message.has_model())
    return BadInput("format: is required; set it to ", format::kVersion);
  if (message.has_format()) SAMESEED_RETURN_IF_ERROR(At("format", CheckFormat(message.format())));
  if (message.has_model() && !message.tensors().empty())
    return BadInput("give either tensors or a model, not both");
  SpecPlanner planner(message.format());
  SAMESEED_RETURN_IF_ERROR(
      Allowance::Charge((sizeof(Plan) + sizeof(Task)) * message.tensors().size()));
  tasks.reserve(message.tensors_size());
  for (int i = 0; i < message.tensors_size(); ++i) {
    const absl::Status status = AppendOutputs(message.tensors(i), planner, tasks);
    if (status.ok()) continue;
    return At(absl::StrCat("tensors[", i, "]"),
              At(Label(message.tensors(i).spec().name()), status));
  }
  return absl::OkStatus();
}

template <typename Message>
absl::StatusOr<const Message*> ParseMessage(absl::string_view bytes, protobuf::Arena& arena) {
  SAMESEED_ASSIGN_OR_RETURN(const bool all_known, SizeUpRequest(*Message::descriptor(), bytes));
  Message* message = Message::default_instance().New(&arena);
  if (!message->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return BadInput("the request is not a valid ", message->GetTypeName());
  if (all_known) return message;
  return BadInput("the request has a field that this server does not know; upgrade the server");
}

template <typename Message>
absl::StatusOr<Request> Parse(absl::string_view bytes) {
  protobuf::Arena arena;
  SAMESEED_ASSIGN_OR_RETURN(const Message* parsed, ParseMessage<Message>(bytes, arena));
  const Message& message = *parsed;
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
    SAMESEED_ASSIGN_OR_RETURN(request.reports, ReportsOf(message));
  } else if constexpr (std::is_same_v<Message, v1::ListTensorsRequest>) {
    SAMESEED_ASSIGN_OR_RETURN(request.page, PageOf(message));
  }
  if constexpr (requires { message.paged(); }) request.paged = message.paged();
  return request;
}

}  // namespace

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
    case Method::kStreamCheck:
      return Parse<v1::CheckRequest>(bytes);
    default:
      return Parse<v1::ChecksumRequest>(bytes);
  }
}

absl::StatusOr<std::vector<Report>> ParseMoreReports(absl::string_view bytes) {
  protobuf::Arena arena;
  SAMESEED_ASSIGN_OR_RETURN(const auto* message, ParseMessage<v1::CheckRequest>(bytes, arena));
  if (message->has_model()) return BadInput("model: only the stream's first message has one");
  return ReportsOf(*message);
}

}  // namespace sameseed::wire
