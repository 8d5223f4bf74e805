#include "client/cpp/client.h"

#include <algorithm>

#include "client/cpp/download.h"
#include "client/cpp/operation.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/statistics.h"
#include "core/plan/work.h"
#include "proto/request_writer.h"

namespace sameseed {
namespace client {
namespace {

using wire::Method;

// Two calls for each replica, so that one's set-up overlaps the other's data.
constexpr size_t kCallsForEachReplica = 2;
constexpr size_t kMostCalls = 32;

absl::StatusOr<Security> SecurityOf(const ClientOptions& options) {
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return BadInput("--tls-cert and --tls-key go together");
  }
  Security security;
  security.tls = options.tls || !options.tls_ca.empty() || !options.tls_cert.empty();
  if (!options.tls_ca.empty()) {
    SAMESEED_ASSIGN_OR_RETURN(security.roots, ReadCertificates(options.tls_ca));
  }
  if (!options.tls_cert.empty()) {
    SAMESEED_ASSIGN_OR_RETURN(security.identity, ReadIdentity(options.tls_cert, options.tls_key));
  }
  if (!options.token_file.empty()) {
    SAMESEED_ASSIGN_OR_RETURN(const std::vector<std::string> tokens,
                              ReadTokens(options.token_file));
    security.token = tokens[0];
  }
  return security;
}

struct Answer {
  std::vector<Checksum> checksums;
  Replicas::Answerer from;
};

// `confirms` is the replica whose answer this is to confirm.
absl::StatusOr<Answer> AskChecksums(Operation& operation, const Portion& portion, bool afresh,
                                    std::optional<size_t> confirms) {
  Answer answer = {};
  const auto request = [&] {
    return wire::SerializeRequest(Method::kChecksum, portion.tasks, 0, 0);
  };
  const auto receive = [&](absl::string_view bytes) -> absl::StatusOr<bool> {
    SAMESEED_ASSIGN_OR_RETURN(answer.checksums, wire::ParseChecksums(bytes, portion.tasks.size()));
    return true;
  };
  SAMESEED_ASSIGN_OR_RETURN(
      answer.from, operation.Run({Method::kChecksum, request, receive, nullptr, confirms, afresh,
                                  confirms ? 0 : BytesOf(portion.tasks)}));
  return answer;
}

absl::StatusOr<Answer> AskBytes(Operation& operation, const Portion& portion,
                                absl::Span<const Task> whole, Sink& sink) {
  Download download(portion, [&](size_t index, uint64_t offset, absl::Span<const uint8_t> bytes) {
    const Task& task = portion.tasks[index];
    const size_t origin = portion.origins[index];
    operation.CountDone(bytes.size());
    const uint64_t skipped = task.range.begin - whole[origin].range.begin;
    return sink.Write(origin, task.BytesOf(skipped) + offset, bytes);
  });
  SAMESEED_ASSIGN_OR_RETURN(
      Replicas::Answerer from,
      operation.Run({Method::kGenerate, [&] { return download.NextRequest(); },
                     [&](absl::string_view bytes) { return download.Receive(bytes); },
                     [&] { return download.headway(); }}));
  return Answer{download.checksums(), std::move(from)};
}

absl::Status Agree(const Portion& portion, const Answer& first, absl::Span<const Checksum> second,
                   absl::string_view second_label) {
  for (size_t i = 0; i < second.size(); ++i) {
    if (first.checksums[i] == second[i]) continue;
    return absl::DataLossError(
        absl::StrCat("DATA_LOSS: one machine is faulty: ", Excerpt(portion.tasks[i].name),
                     " has crc64 ", FormatCrc(first.checksums[i].crc64), " from ", first.from.label,
                     " but ", FormatCrc(second[i].crc64), " from ", second_label));
  }
  return absl::OkStatus();
}

class ReplicatedClient final : public Client {
 public:
  ReplicatedClient(ClientOptions options, std::vector<HostPort> names, Security security)
      : options_(std::move(options)), replicas_(std::move(names), std::move(security)) {}

  absl::StatusOr<std::vector<Checksum>> Generate(absl::Span<const Task> tasks, Sink* sink,
                                                 const Progress& progress) override {
    const uint64_t work = WorkOf(tasks);
    Operation operation(replicas_, options_.patience, work, BytesOf(tasks), progress);
    struct {
      absl::Mutex mutex;
      std::vector<Checksum> checksums ABSL_GUARDED_BY(mutex);
    } totals = {.checksums = std::vector<Checksum>(tasks.size())};
    const auto handle = [&](const Portion& portion) {
      SAMESEED_ASSIGN_OR_RETURN(const Answer answer,
                                sink != nullptr
                                    ? AskBytes(operation, portion, tasks, *sink)
                                    : AskChecksums(operation, portion, Confirms(), std::nullopt));
      SAMESEED_RETURN_IF_ERROR(Confirm(operation, portion, answer));
      const MutexLock lock(totals.mutex);
      for (size_t i = 0; i < portion.tasks.size(); ++i) {
        const Task& whole = tasks[portion.origins[i]];
        const uint64_t after = whole.range.end - portion.tasks[i].range.end;
        totals.checksums[portion.origins[i]].Add(answer.checksums[i], whole.BytesOf(after));
      }
      return absl::OkStatus();
    };
    const size_t calls = sink != nullptr && sink->ordered() ? 1 : Calls();
    SAMESEED_RETURN_IF_ERROR(
        operation.ForEach(Apportion(tasks, PortionWork(work, calls)), calls, handle));
    const MutexLock lock(totals.mutex);
    return std::move(totals.checksums);
  }

  absl::StatusOr<std::vector<Statistics>> Measure(absl::Span<const Task> tasks, uint32_t bins,
                                                  const Progress& progress) override {
    SAMESEED_RETURN_IF_ERROR(CheckBins(bins));
    const uint64_t work = WorkOf(tasks, 2);
    Operation operation(replicas_, options_.patience, work, BytesOf(tasks), progress);
    std::vector<Statistics> all(tasks.size());
    const auto handle = [&](const Portion& portion) {
      const auto request = [&] {
        return wire::SerializeRequest(Method::kStats, portion.tasks, 0, bins);
      };
      const auto receive = [&](absl::string_view bytes) -> absl::StatusOr<bool> {
        SAMESEED_ASSIGN_OR_RETURN(auto part, wire::ParseStatistics(bytes, portion.tasks.size()));
        for (size_t i = 0; i < part.size(); ++i) all[portion.origins[i]] = std::move(part[i]);
        return true;
      };
      return operation
          .Run({.method = Method::kStats,
                .request = request,
                .receive = receive,
                .bytes = BytesOf(portion.tasks)})
          .status();
    };
    SAMESEED_RETURN_IF_ERROR(
        operation.ForEach(Apportion(tasks, PortionWork(work, 8 * Calls()), bins), Calls(), handle));
    return all;
  }

  absl::StatusOr<std::vector<Capabilities>> Describe() override {
    const std::atomic<bool> cancelled = false;
    const auto nothing = [](Connection&, uint64_t /*max_work*/, auto /*silence*/,
                            bool& /*gained*/) { return CallResult(); };
    SAMESEED_RETURN_IF_ERROR(replicas_.Run({options_.patience}, cancelled, nothing).status());
    return replicas_.DescribeAll();
  }

 private:
  bool Confirms() const {
    return options_.confirm_on_second_replica || options_.confirm_with != nullptr;
  }

  size_t Calls() { return std::min(kMostCalls, kCallsForEachReplica * replicas_.size()); }

  // Several portions for each call at once, so that replicas finish together; small enough that a
  // lost one is soon redone; and few enough to list. A lone server is given all but the largest
  // requests at once, since when it drains it finishes only the calls that it has.
  uint64_t PortionWork(uint64_t total, size_t calls) {
    const bool lone = replicas_.size() == 1;
    const uint64_t share = CeilDivide(total, (lone ? 1 : 4) * calls);
    const uint64_t most = uint64_t{1} << (lone ? 34 : 30);
    return std::max(std::clamp<uint64_t>(share, 1 << 22, most), total >> 14);
  }

  absl::Status Confirm(Operation& operation, const Portion& portion, const Answer& answer) const {
    if (options_.confirm_on_second_replica) {
      SAMESEED_ASSIGN_OR_RETURN(const Answer second,
                                AskChecksums(operation, portion, true, answer.from.replica));
      SAMESEED_RETURN_IF_ERROR(Agree(portion, answer, second.checksums, second.from.label));
    }
    if (options_.confirm_with == nullptr) return absl::OkStatus();
    const auto stop = [&](uint64_t /*done*/, uint64_t /*total*/) {
      return operation.cancelled() ? absl::CancelledError() : absl::OkStatus();
    };
    SAMESEED_ASSIGN_OR_RETURN(const std::vector<Checksum> ours,
                              options_.confirm_with->Generate(portion.tasks, nullptr, stop));
    return Agree(portion, answer, ours, "this process");
  }

  const ClientOptions options_;
  Replicas replicas_;
};

}  // namespace
}  // namespace client

absl::StatusOr<std::unique_ptr<Client>> Client::Create(const ClientOptions& options) {
  std::vector<HostPort> names;
  for (const std::string& address : options.addresses) {
    SAMESEED_ASSIGN_OR_RETURN(names.emplace_back(), HostPort::Parse(address));
  }
  if (names.empty()) return BadInput("no server address was given");
  SAMESEED_ASSIGN_OR_RETURN(client::Security security, client::SecurityOf(options));
  return std::make_unique<client::ReplicatedClient>(options, std::move(names), std::move(security));
}

}  // namespace sameseed
