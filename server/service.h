// The sameseed.v1 service: lets calls in, and keeps track of those under way. Included by
// server.cc alone.
#ifndef SAMESEED_SERVER_SERVICE_H_
#define SAMESEED_SERVER_SERVICE_H_

#include <map>
#include <memory>
#include <vector>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "core/base/mutex.h"
#include "core/base/status.h"
#include "proto/response.h"
#include "sameseed/v1/sameseed.grpc.pb.h"
#include "server/calls.h"
#include "server/secrets.h"

namespace sameseed::server {

// The generated service, with every method taking and giving raw bytes.
template <template <typename> class... Methods>
struct Raw {
  using Service = v1::Sameseed::Service;
};

template <template <typename> class First, template <typename> class... Rest>
struct Raw<First, Rest...> {
  using Service = First<typename Raw<Rest...>::Service>;
};

using RawService =
    Raw<v1::Sameseed::WithRawCallbackMethod_Generate, v1::Sameseed::WithRawCallbackMethod_Checksum,
        v1::Sameseed::WithRawCallbackMethod_Stats,
        v1::Sameseed::WithRawCallbackMethod_StreamChecksum,
        v1::Sameseed::WithRawCallbackMethod_StreamStats,
        v1::Sameseed::WithRawCallbackMethod_ListTensors, v1::Sameseed::WithRawCallbackMethod_Lock,
        v1::Sameseed::WithRawCallbackMethod_Check, v1::Sameseed::WithRawCallbackMethod_StreamCheck,
        v1::Sameseed::WithRawCallbackMethod_GetCapabilities>::Service;

class Service final : public RawService {
 public:
  Service(const Job::Context& jobs, SharedJobs& shared, const Secrets& secrets, Metrics& metrics)
      : jobs_(jobs), shared_(shared), secrets_(secrets), metrics_(metrics) {}

  // To be called about twice a second: drops calls that are not read, and has quiet ones show life.
  void Tend(Clock::duration stall_timeout) {
    std::vector<std::shared_ptr<Call>> calls;
    {
      const MutexLock lock(mutex_);
      for (const auto& [key, call] : calls_) calls.push_back(call);
    }
    const Clock::time_point now = Clock::now();
    for (const std::shared_ptr<Call>& call : calls) {
      if (call->DropIfStalled(now - stall_timeout)) metrics_.CountStall();
      call->ShowLife(now - std::chrono::milliseconds(250));
    }
  }

  // Refuses new calls, and waits for the others to end.
  void Drain(Clock::duration timeout) {
    MutexLock lock(mutex_);
    draining_ = true;
    const absl::Time deadline = absl::Now() + absl::FromChrono(std::chrono::nanoseconds(timeout));
    while (!calls_.empty() && lock.Wait(idle_, deadline)) {
    }
  }

 private:
  using Context = grpc::CallbackServerContext;
  using Bytes = grpc::ByteBuffer;

  using Writer = grpc::ServerWriteReactor<Bytes>;
  using Method = wire::Method;

  static std::optional<absl::string_view> Header(const Context& context, const char* key) {
    const auto found = context.client_metadata().find(key);
    if (found == context.client_metadata().end()) return std::nullopt;
    return absl::string_view(found->second.data(), found->second.size());
  }

  static Job::Request RequestOf(Method method, const Context& context) {
    const absl::string_view cache_control = Header(context, wire::kCacheKey).value_or("");
    return {.method = method, .use_cache = !absl::StrContains(cache_control, wire::kNoCache)};
  }

  // Reads the request, and then has Enter decide.
  template <typename Kind>
  absl::Status Take(const Context& context, const Bytes& buffer, const std::shared_ptr<Kind>& call,
                    Job::Request& request) {
    absl::Status read =
        TakeMessage(const_cast<Bytes&>(buffer), jobs_.max_message_size, request.bytes);
    if (read.ok()) call->SetRequest(request.bytes);
    SAMESEED_RETURN_IF_ERROR(Enter(context, call));
    return read;
  }

  Writer* Generate(Context* context, const Bytes* request) override {
    return Stream("Generate", Method::kGenerate, *context, *request);
  }

  Writer* StreamChecksum(Context* context, const Bytes* request) override {
    return Stream("StreamChecksum", Method::kChecksum, *context, *request);
  }

  Writer* StreamStats(Context* context, const Bytes* request) override {
    return Stream("StreamStats", Method::kStats, *context, *request);
  }

  Writer* Lock(Context* context, const Bytes* request) override {
    return Stream("Lock", Method::kLock, *context, *request);
  }

  Writer* Check(Context* context, const Bytes* request) override {
    return Stream("Check", Method::kCheck, *context, *request);
  }

  grpc::ServerBidiReactor<Bytes, Bytes>* StreamCheck(Context* context) override {
    const auto call = std::make_shared<CheckCall>(
        *context, CallRecord(*context, "StreamCheck", metrics_), true, Forgetter());
    if (const absl::Status status = Enter(*context, call); !status.ok()) {
      call->End({.status = status});
    } else {
      call->Start(jobs_, RequestOf(Method::kStreamCheck, *context));
    }
    return call.get();
  }

  grpc::ServerUnaryReactor* Checksum(Context* context, const Bytes* request, Bytes* out) override {
    return Unary("Checksum", Method::kChecksum, *context, *request, *out);
  }

  grpc::ServerUnaryReactor* Stats(Context* context, const Bytes* request, Bytes* out) override {
    return Unary("Stats", Method::kStats, *context, *request, *out);
  }

  grpc::ServerUnaryReactor* ListTensors(Context* context, const Bytes* request,
                                        Bytes* out) override {
    return Unary("ListTensors", Method::kListTensors, *context, *request, *out);
  }

  grpc::ServerUnaryReactor* GetCapabilities(Context* context, const Bytes* request,
                                            Bytes* out) override {
    return Unary("GetCapabilities", Method::kGetCapabilities, *context, *request, *out);
  }

  Writer* Stream(const char* rpc, Method method, Context& context, const Bytes& buffer) {
    Job::Request request = RequestOf(method, context);
    // A client of release 1.0 does not expect a message of Generate's without segments.
    const bool with_progress = method != Method::kGenerate || Header(context, wire::kProgressKey);
    const auto call = std::make_shared<StreamCall<Writer>>(
        context, CallRecord(context, rpc, metrics_), with_progress, Forgetter());
    if (const absl::Status status = Take(context, buffer, call, request); !status.ok()) {
      call->End({.status = status});
    } else if (method == Method::kGenerate) {
      call->Run(jobs_, std::move(request));
    } else {
      call->Run(shared_, std::move(request));
    }
    return call.get();
  }

  grpc::ServerUnaryReactor* Unary(const char* rpc, Method method, Context& context,
                                  const Bytes& buffer, Bytes& response) {
    Job::Request request = RequestOf(method, context);
    const auto call = std::make_shared<UnaryCall>(context, CallRecord(context, rpc, metrics_),
                                                  response, Forgetter());
    if (const absl::Status status = Take(context, buffer, call, request); !status.ok()) {
      call->End({.status = status});
    } else if (method == Method::kGetCapabilities) {
      Capabilities capabilities = jobs_.resources.engine.capabilities();
      capabilities.max_work = jobs_.max_work;
      call->End(
          {.response = std::make_shared<std::string>(wire::SerializeCapabilities(capabilities))});
    } else {
      call->Run(shared_, std::move(request));
    }
    return call.get();
  }

  // Keeps the call alive until it is done, and says whether it may go ahead.
  absl::Status Enter(const Context& context, const std::shared_ptr<Call>& call) {
    const bool accepted = secrets_.Accepts(Header(context, "authorization").value_or(""));
    const MutexLock lock(mutex_);
    calls_.emplace(call.get(), call);
    if (!accepted) return absl::UnauthenticatedError("this server needs a valid bearer token");
    return draining_ ? absl::UnavailableError("the server is stopping") : absl::OkStatus();
  }

  OnCallDone Forgetter() {
    return [this](Call* call) {
      std::shared_ptr<Call> last;  // Destroyed without the lock.
      const MutexLock lock(mutex_);
      last = std::move(calls_.extract(call).mapped());
      if (calls_.empty()) idle_.SignalAll();
    };
  }

  const Job::Context jobs_;
  SharedJobs& shared_;
  const Secrets& secrets_;
  Metrics& metrics_;
  absl::Mutex mutex_;
  absl::CondVar idle_;
  std::map<Call*, std::shared_ptr<Call>> calls_ ABSL_GUARDED_BY(mutex_);
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_SERVICE_H_
