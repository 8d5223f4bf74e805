#include "client/cpp/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include "client/cpp/client.h"
#include "core/backend/checksum.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "proto/grpc_bytes.h"
#include "proto/grpc_log.h"
#include "proto/wire.h"

namespace sameseed {
namespace client {
namespace {

using namespace std::chrono_literals;

std::optional<std::string> Find(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata,
                                const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  return std::string(found->second.data(), found->second.size());
}

absl::Status CheckSeal(const std::optional<std::string>& theirs, absl::string_view bytes,
                       absl::string_view what) {
  const std::string ours = FormatCrc(Crc64(bytes));
  if (!theirs || *theirs == ours) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the ", what, " was damaged on its way: its crc64 is ",
                                          ours, " here and ", Printable(*theirs),
                                          " at the server"));
}

// Drives gRPC's asynchronous interface one operation at a time, which lets every wait have a time
// limit and be cancelled.
class Exchange {
 public:
  Exchange(grpc::GenericStub& stub, const std::string& token, absl::string_view rpc,
           const Connection::Call& call)
      : call_(call) {
    if (!token.empty()) context_.AddMetadata("authorization", "Bearer " + token);
    context_.AddMetadata(wire::kProgressKey, "1");
    if (call.compute_afresh) context_.AddMetadata(wire::kCacheKey, wire::kNoCache);
    stream_ = stub.PrepareCall(&context_, absl::StrCat("/sameseed.v1.Sameseed/", rpc), &queue_);
  }

  ~Exchange() {
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  CallResult Run() {
    if (Send()) Receive();
    grpc::Status status;
    stream_->Finish(&status, this);
    Await(5s);
    if (result_.from_receiver || (complete_ && !result_.status.ok())) {
      if (!result_.from_receiver)
        result_.status = absl::OkStatus();  // Only the status went astray.
      return result_;
    }
    result_.status.Update(
        {static_cast<absl::StatusCode>(status.error_code()),
         status.error_message().empty() ? "" : Printable(status.error_message())});
    const auto& trailers = context_.GetServerTrailingMetadata();
    result_.retry_after = ParseRetryAfter(Find(trailers, wire::kRetryAfterKey).value_or(""));
    if (result_.status.ok() && have_response_) {
      result_.status = CheckSeal(Find(trailers, wire::kResponseCrcKey), message_, "response");
      if (result_.status.ok()) Deliver();
    }
    if (complete_) return {};
    result_.status.Update(absl::UnavailableError("the response ended early"));
    return result_;
  }

 private:
  bool Send() {
    const auto limit = call_.longest_silence + 1ms * (call_.request.size() / 128);
    stream_->StartCall(this);
    if (!Await(limit)) return false;
    const grpc::ByteBuffer request = wire::ToByteBuffer(call_.request);
    stream_->WriteLast(request, {}, this);
    Await(limit);  // If this fails, the status will say why.
    stream_->ReadInitialMetadata(this);
    if (!Await(limit)) return false;
    // A request that was changed in transit would get a faultless answer to the wrong question.
    const auto seal = Find(context_.GetServerInitialMetadata(), wire::kRequestCrcKey);
    Abandon(CheckSeal(seal, call_.request, "request"));
    result_.acknowledged = seal && result_.status.ok();
    return result_.status.ok();
  }

  void Receive() {
    while (!complete_ && !have_response_ && result_.status.ok()) {
      grpc::ByteBuffer buffer;
      stream_->Read(&buffer, this);
      if (!Await(call_.longest_silence)) return;
      wire::Flatten(buffer, message_);
      if (const std::optional<wire::Headway> headway = wire::ParseProgress(message_)) {
        if (call_.on_progress) call_.on_progress(*headway);
        continue;
      }
      have_response_ = call_.method != wire::Method::kGenerate;
      if (!have_response_) Deliver();
    }
  }

  void Deliver() {
    const absl::StatusOr<bool> last = call_.receive(message_);
    complete_ = last.ok() && *last;
    result_.from_receiver = !last.ok();
    Abandon(last.status());
  }

  void Abandon(const absl::Status& why) {
    if (why.ok()) return;
    result_.status.Update(why);
    context_.TryCancel();
  }

  // Whether the pending operation succeeded.
  bool Await(std::chrono::milliseconds limit) {
    void* tag = nullptr;
    bool ok = false;
    // Time is counted in waits, so that a process that was suspended does not blame the server.
    for (auto waited = 0ms;; waited += 50ms) {
      if (call_.cancelled) Abandon(absl::CancelledError());
      if (waited >= limit) Abandon(absl::UnavailableError(kNoAnswer));
      const auto event = queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + 50ms);
      if (event != grpc::CompletionQueue::TIMEOUT) return ok && result_.status.ok();
    }
  }

  const Connection::Call& call_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  std::string message_;
  bool have_response_ = false;
  bool complete_ = false;
  CallResult result_;
};

class GrpcConnection final : public Connection {
 public:
  GrpcConnection(const std::shared_ptr<grpc::Channel>& channel, std::string token)
      : channel_(channel), stub_(channel), token_(std::move(token)) {}

  CallResult Run(const Call& call) override {
    CallResult result = Exchange(stub_, token_, RpcOf(call.method), call).Run();
    result.link_is_up = channel_->GetState(false) == GRPC_CHANNEL_READY;
    return result;
  }

 private:
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::GenericStub stub_;
  const std::string token_;
};

}  // namespace

std::shared_ptr<Connection> Connection::Open(const Endpoint& endpoint, const Security& security) {
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, endpoint.authority);
  for (const auto& [name, value] : ChannelSettings()) arguments.SetInt(name, value);
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (security.tls) {
    credentials =
        grpc::SslCredentials({security.roots, security.identity.key, security.identity.cert});
    arguments.SetSslTargetNameOverride(endpoint.authority);
  }
  return std::make_shared<GrpcConnection>(
      grpc::CreateCustomChannel(endpoint.target, credentials, arguments), security.token);
}

}  // namespace client

void SilenceGrpcLog() {
  if (std::getenv("GRPC_VERBOSITY") == nullptr) wire::SilenceGrpcLog();
}

}  // namespace sameseed
