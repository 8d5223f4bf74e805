// The sameseed.v1 service: lets calls in, and keeps track of those under way. Included by
// server.cc alone.
#ifndef SAMESEED_SERVER_SERVICE_H_
#define SAMESEED_SERVER_SERVICE_H_

#include <map>
#include <memory>
#include <vector>

#include "absl/time/clock.h"
#include "core/base/mutex.h"
#include "proto/response.h"
#include "sameseed/v1/sameseed.grpc.pb.h"
#include "server/calls.h"
#include "server/secrets.h"

namespace sameseed::server {

using RawService = v1::Sameseed::WithRawCallbackMethod_Generate<
    v1::Sameseed::WithRawCallbackMethod_Checksum<v1::Sameseed::WithRawCallbackMethod_Stats<
        v1::Sameseed::WithRawCallbackMethod_GetCapabilities<v1::Sameseed::Service>>>>;

class Service final : public RawService {
 public:
  Service(const Job::Context& jobs, SharedJobs& shared, const Secrets& secrets, Metrics& metrics)
      : jobs_(jobs), shared_(shared), secrets_(secrets), metrics_(metrics) {}

  void DropStalled(Clock::duration timeout) {
    std::vector<std::shared_ptr<Call>> calls;
    {
      const MutexLock lock(mutex_);
      for (const auto& [key, call] : calls_) calls.push_back(call);
    }
    const Clock::time_point cutoff = Clock::now() - timeout;
    for (const std::shared_ptr<Call>& call : calls) {
      if (call->DropIfStalled(cutoff)) metrics_.CountStall();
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

  // gRPC would otherwise keep its copy, outside the memory budget, until the call ends.
  static std::string Take(const Bytes& buffer) {
    std::string request;
    wire::Flatten(buffer, request);
    const_cast<Bytes&>(buffer).Clear();
    return request;
  }

  grpc::ServerWriteReactor<Bytes>* Generate(Context* context, const Bytes* buffer) override {
    std::string request = Take(*buffer);
    const auto call = std::make_shared<StreamCall>(
        *context, CallRecord(*context, wire::Method::kGenerate, request, metrics_), Forgetter());
    if (const absl::Status status = Enter(*context, call); !status.ok()) {
      call->End({.status = status});
    } else {
      call->Run(jobs_, std::move(request));
    }
    return call.get();
  }

  grpc::ServerUnaryReactor* Checksum(Context* context, const Bytes* request, Bytes* out) override {
    return Unary(wire::Method::kChecksum, *context, *request, *out);
  }

  grpc::ServerUnaryReactor* Stats(Context* context, const Bytes* request, Bytes* out) override {
    return Unary(wire::Method::kStats, *context, *request, *out);
  }

  grpc::ServerUnaryReactor* GetCapabilities(Context* context, const Bytes* request,
                                            Bytes* out) override {
    return Unary(wire::Method::kGetCapabilities, *context, *request, *out);
  }

  grpc::ServerUnaryReactor* Unary(wire::Method method, Context& context, const Bytes& buffer,
                                  Bytes& response) {
    std::string request = Take(buffer);
    const auto call = std::make_shared<UnaryCall>(
        context, CallRecord(context, method, request, metrics_), response, Forgetter());
    if (const absl::Status status = Enter(context, call); !status.ok()) {
      call->End({.status = status});
    } else if (method == wire::Method::kGetCapabilities) {
      Capabilities capabilities = jobs_.resources.engine.capabilities();
      capabilities.max_work = jobs_.max_work;
      call->End(
          {.response = std::make_shared<std::string>(wire::SerializeCapabilities(capabilities))});
    } else {
      call->Run(shared_, method, std::move(request));
    }
    return call.get();
  }

  // Keeps the call alive until it is done, and says whether it may go ahead.
  absl::Status Enter(const Context& context, const std::shared_ptr<Call>& call) {
    const auto header = context.client_metadata().find("authorization");
    const bool accepted =
        secrets_.Accepts(header == context.client_metadata().end()
                             ? absl::string_view()
                             : absl::string_view(header->second.data(), header->second.size()));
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
