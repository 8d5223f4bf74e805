// Messages cross gRPC as raw bytes, so that tensors are not copied into and out of protobufs.
#ifndef SAMESEED_PROTO_GRPC_BYTES_H_
#define SAMESEED_PROTO_GRPC_BYTES_H_

#include <grpcpp/support/byte_buffer.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace sameseed::wire {

// `head` is copied. `data` is not, and is kept alive until gRPC has finished with it.
inline grpc::ByteBuffer ToByteBuffer(const std::string& head,
                                     std::shared_ptr<uint8_t> data = nullptr, size_t size = 0) {
  std::array<grpc::Slice, 2> slices = {grpc::Slice(head), grpc::Slice()};
  if (size == 0) return {slices.data(), 1};
  uint8_t* address = data.get();
  slices[1] = grpc::Slice(
      address, size, [](void* owner) { delete static_cast<std::shared_ptr<uint8_t>*>(owner); },
      new std::shared_ptr<uint8_t>(std::move(data)));
  return {slices.data(), slices.size()};
}

// Reuses the memory of `bytes`.
inline void Flatten(const grpc::ByteBuffer& buffer, std::string& bytes) {
  std::vector<grpc::Slice> slices;
  bytes.clear();
  if (!buffer.Dump(&slices).ok()) return;
  for (const grpc::Slice& slice : slices) {
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
}

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_GRPC_BYTES_H_
