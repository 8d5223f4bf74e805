#include "client/python/remote.h"

#include "absl/strings/str_replace.h"
#include "client/cpp/diagnosis.h"
#include "client/cpp/failover.h"
#include "client/cpp/portions.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/net/credentials.h"
#include "proto/request_writer.h"

namespace sameseed::python {
namespace {

using client::Clock;
using client::Failover;
using Seconds = std::chrono::duration<double>;

nb::list TaskList(absl::Span<const Task> tasks) {
  return ListOf(tasks.size(), [&](size_t i) { return nb::cast(tasks[i], nb::rv_policy::copy); });
}

absl::Status StatusOf(int code, const std::string& message) {
  return {static_cast<absl::StatusCode>(code), Printable(message)};
}

// Advice names the CLI's flags, for which a Server has arguments.
std::string InPythonsWords(absl::string_view message) {
  return absl::StrReplaceAll(message, {{"--tls-ca", "tls_ca"},
                                       {"--tls-cert", "tls_cert"},
                                       {"--tls-key", "tls_key"},
                                       {"--tls", "tls=True"}});
}

template <typename T>
T CheckServer(absl::StatusOr<T> result) {
  const absl::Status& status = result.status();
  if (status.ok() || absl::IsInvalidArgument(status)) return Check(std::move(result));
  const nb::object type = nb::module_::import_("sameseed.errors")
                              .attr(absl::IsDataLoss(status) ? "DataLossError" : "ServerError");
  PyErr_SetString(type.ptr(), InPythonsWords(status.message()).c_str());
  throw nb::python_error();
}

// A Failover that one thread drives, for one thing at a time.
class Policy {
 public:
  // `pem` is the authorities, the client's certificate and its key, any of which may be empty.
  Policy(const std::vector<std::string>& addresses, bool tls, const std::vector<nb::bytes>& pem,
         bool has_token, double patience)
      : failover_(tls, has_token),
        security_{tls, StringOf(pem.at(0)), {StringOf(pem.at(1)), StringOf(pem.at(2))}},
        patience_(std::chrono::duration_cast<Clock::duration>(
            Seconds(patience < 1e9 ? std::max(patience, 0.0) : 1e9))) {
    for (const std::string& address : addresses) names_.push_back(Check(HostPort::Parse(address)));
  }

  void Start() { attempts_ = {patience_}; }

  // Whether to probe, call or wait; the replica; and the seconds to allow or to wait.
  std::tuple<std::string, size_t, double> Next() {
    while ((step_ = CheckServer(failover_.Next(attempts_, Clock::now()))).kind ==
           Failover::Step::kLookUp) {
      client::Lookup lookup =
          Run(Work::kLong, [names = names_](Caller&) -> absl::StatusOr<client::Lookup> {
            return client::Lookup::Of(names);
          });
      failover_.LookedUp(std::move(lookup), Clock::now());
    }
    const char* kind = step_.kind == Failover::Step::kProbe  ? "probe"
                       : step_.kind == Failover::Step::kCall ? "call"
                                                             : "wait";
    return {kind, step_.replica, Seconds(step_.time).count()};
  }

  std::pair<std::string, std::string> Endpoint() const {
    const client::Endpoint& endpoint = failover_.endpoint(step_.replica);
    return {endpoint.target, endpoint.authority};
  }

  void Probed(int code, const std::string& message, bool link_is_up, const std::string& version,
              const std::vector<uint32_t>& formats) {
    client::CallResult result = {.status = StatusOf(code, message), .link_is_up = link_is_up};
    if (!result.status.ok() && !link_is_up) {
      const auto diagnose = [result, endpoint = failover_.endpoint(step_.replica),
                             security =
                                 security_](Caller&) mutable -> absl::StatusOr<client::CallResult> {
        result.status = client::Diagnose(result.status, endpoint, security);
        return result;
      };
      result = Run(Work::kLong, diagnose);
    }
    failover_.Probed(attempts_, step_, result, version, formats, false, Clock::now());
  }

  bool Called(int code, const std::string& message, const std::string& retry_after,
              bool acknowledged, bool gained) {
    const client::CallResult result = {StatusOf(code, message), false,
                                       client::ParseRetryAfter(retry_after), acknowledged};
    return CheckServer(failover_.Called(attempts_, step_, result, gained, Clock::now()));
  }

 private:
  Failover failover_;
  const client::Security security_;
  const Clock::duration patience_;
  std::vector<HostPort> names_;
  Failover::Attempts attempts_ = {};
  Failover::Step step_;
};

// Checksums a task's bytes as they arrive.
class TaskHasher {
 public:
  explicit TaskHasher(Task task)
      : task_(std::move(task)), hasher_(task_.region, task_.range.begin) {}

  bool Update(const nb::bytes& bytes) {
    const uint64_t elements = ElementsIn(task_.region.dtype, bytes.size());
    if (task_.BytesOf(elements) != bytes.size() || elements > task_.range.end - hasher_.position())
      return false;
    hasher_.Update(reinterpret_cast<const uint8_t*>(bytes.c_str()), elements);
    return true;
  }

  Pair Finish() {
    const Checksum checksum = hasher_.Finish();
    return {checksum.crc64, checksum.share};
  }

 private:
  const Task task_;
  Hasher hasher_;
};

}  // namespace

absl::StatusOr<std::vector<Checksum>> Remote::Generate(absl::Span<const Task> tasks, Sink* sink,
                                                       const Progress& /*progress*/) {
  std::vector<Checksum> checksums;
  const auto write = [sink](size_t task, uint64_t offset, const nb::bytes& bytes) {
    Check(
        sink->Write(task, offset, {reinterpret_cast<const uint8_t*>(bytes.c_str()), bytes.size()}));
  };
  SAMESEED_RETURN_IF_ERROR(caller_.Ask([&] {
    const nb::object pairs =
        sink == nullptr ? client_.attr("checksums")(TaskList(tasks))
                        : client_.attr("generate")(TaskList(tasks), nb::cpp_function(write));
    for (const auto& [crc64, share] : nb::cast<std::vector<Pair>>(pairs))
      checksums.push_back({crc64, share});
  }));
  return checksums;
}

absl::StatusOr<std::vector<Statistics>> Remote::Measure(absl::Span<const Task> tasks, uint32_t bins,
                                                        const Progress& /*progress*/) {
  std::vector<Statistics> all;
  SAMESEED_RETURN_IF_ERROR(caller_.Ask([&] {
    for (const auto& [count, min, max, amax, mean, std, histogram] :
         nb::cast<std::vector<StatisticsTuple>>(client_.attr("measure")(TaskList(tasks), bins))) {
      all.push_back({count, min, max, amax, mean, std, histogram});
    }
  }));
  return all;
}

void BindClient(nb::module_& m) {
  nb::class_<Policy>(m, "Failover")
      .def(nb::init<const std::vector<std::string>&, bool, const std::vector<nb::bytes>&, bool,
                    double>())
      .def("start", &Policy::Start)
      .def("next", &Policy::Next)
      .def("endpoint", &Policy::Endpoint)
      .def("probed", &Policy::Probed)
      .def("called", &Policy::Called);
  nb::class_<TaskHasher>(m, "Hasher")
      .def(nb::init<Task>())
      .def("update", &TaskHasher::Update)
      .def("finish", &TaskHasher::Finish);
  m.def("portions", [](const std::vector<Task>& tasks, uint32_t bins) {
    std::vector<Pair> ranges;
    for (const client::Portion& portion : client::Apportion(tasks, kMaxElements, bins))
      ranges.emplace_back(portion.origins.front(), portion.origins.back() + 1);
    return ranges;
  });
  m.def("request", [](const std::string& rpc, const std::vector<Task>& tasks,
                      uint64_t resume_offset, uint32_t bins) {
    wire::Method method = wire::Method::kGenerate;
    while (rpc != RpcOf(method)) method = static_cast<wire::Method>(static_cast<int>(method) + 1);
    const std::string bytes = wire::SerializeRequest(method, tasks, resume_offset, bins);
    return nb::bytes(bytes.data(), bytes.size());
  });
  m.attr("no_answer") = std::string(client::kNoAnswer);
  m.def("channel_settings", [] {
    return std::vector<std::pair<std::string, int>>(client::ChannelSettings().begin(),
                                                    client::ChannelSettings().end());
  });
  m.def("read_token", [](const nb::bytes& path) { return Check(ReadTokens(StringOf(path)))[0]; });
}

}  // namespace sameseed::python
