// Reflection v1, for releases of gRPC that have only v1alpha. Their messages are the same, so each
// is passed on within the process. Where gRPC has v1 itself, it takes precedence. Included by
// server.cc alone.
#ifndef SAMESEED_SERVER_REFLECTION_H_
#define SAMESEED_SERVER_REFLECTION_H_

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>

#include <memory>

#include "core/base/mutex.h"

namespace sameseed::server {

// This service gets the calls of every method that the server does not have.
class ReflectionV1 final : public grpc::CallbackGenericService {
 public:
  // A channel to the server itself, from when that has started.
  void Use(const std::shared_ptr<grpc::Channel>& channel) {
    const MutexLock lock(mutex_);
    stub_ = channel == nullptr ? nullptr : std::make_shared<grpc::GenericStub>(channel);
  }

 private:
  // The reactor deletes itself when gRPC has finished with it.
  class Relay final : public grpc::ServerGenericBidiReactor {
   public:
    explicit Relay(std::shared_ptr<grpc::GenericStub> stub) : stub_(std::move(stub)) {
      StartRead(&request_);
    }

   private:
    void OnReadDone(bool ok) override {
      if (!ok) return Finish(grpc::Status::OK);
      const auto context = std::make_shared<grpc::ClientContext>();
      stub_->UnaryCall(context.get(),
                       "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", {},
                       &request_, &response_, [this, context](const grpc::Status& status) {
                         status.ok() ? StartWrite(&response_) : Finish(status);
                       });
    }

    void OnWriteDone(bool ok) override {
      ok ? StartRead(&request_) : Finish(grpc::Status::CANCELLED);
    }
    void OnDone() override { delete this; }

    const std::shared_ptr<grpc::GenericStub> stub_;
    grpc::ByteBuffer request_;
    grpc::ByteBuffer response_;
  };

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const MutexLock lock(mutex_);
    if (stub_ != nullptr &&
        context->method() == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
      return new Relay(stub_);
    return CallbackGenericService::CreateReactor(context);  // UNIMPLEMENTED.
  }

  absl::Mutex mutex_;
  std::shared_ptr<grpc::GenericStub> stub_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_REFLECTION_H_
