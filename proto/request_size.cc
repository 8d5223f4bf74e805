#include "proto/request_size.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "core/base/allowance.h"
#include "core/base/status.h"
#include "proto/wire.h"
#include "sameseed/v1/sameseed.pb.h"

namespace sameseed::wire {
namespace {

namespace protobuf = google::protobuf;
using protobuf::internal::WireFormatLite;

constexpr size_t kMostHoldings = 1000000;

struct Counts {
  size_t tensors = 0;
  size_t holdings = 0;
  size_t specs_and_parts = 0;
  uint64_t memory = 0;
  bool all_known = true;
};

// For each byte of a field that is not a message: the parsed field, and our own copy of it.
uint64_t MemoryForEachByte(const protobuf::FieldDescriptor* field) {
  if (field == nullptr || field->type() == protobuf::FieldDescriptor::TYPE_STRING) return 2;
  return field->type() == protobuf::FieldDescriptor::TYPE_DOUBLE ? 4 : 16;
}

// A parser takes a field that has another wire type for an unknown one.
bool HasItsWireType(const protobuf::FieldDescriptor& field, uint32_t tag) {
  const auto type = WireFormatLite::GetTagWireType(tag);
  return type == WireFormatLite::WireTypeForFieldType(
                     static_cast<WireFormatLite::FieldType>(field.type())) ||
         (field.is_packable() && type == WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
}

void Count(const protobuf::Descriptor& type, protobuf::io::CodedInputStream& input,
           Counts& counts) {
  for (uint32_t tag = 0; (tag = input.ReadTag()) != 0;) {
    const bool delimited =
        WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    const protobuf::FieldDescriptor* field =
        type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    counts.all_known &= field != nullptr && HasItsWireType(*field, tag);
    const protobuf::Descriptor* inner =
        delimited && field != nullptr ? field->message_type() : nullptr;
    if (inner == nullptr) {
      const int start = input.CurrentPosition();
      if (!WireFormatLite::SkipField(&input, tag)) return;
      counts.memory +=
          (delimited ? 64 : 16) + MemoryForEachByte(field) * (input.CurrentPosition() - start);
      continue;
    }
    counts.memory += 192;
    if (inner == v1::TensorRequest::descriptor()) {
      ++counts.tensors;
    } else if (field->containing_type() == v1::CheckRequest::Rank::descriptor()) {
      ++counts.holdings;
    } else if (field->is_repeated() &&
               (inner == v1::TensorSpec::descriptor() || inner == v1::TensorPart::descriptor())) {
      ++counts.specs_and_parts;
    }
    int size = 0;
    if (!input.ReadVarintSizeAsInt(&size) || !input.IncrementRecursionDepth()) return;
    const auto outer = input.PushLimit(size);
    Count(*inner, input, counts);
    input.PopLimit(outer);
    input.DecrementRecursionDepth();
  }
}

}  // namespace

absl::StatusOr<bool> SizeUpRequest(const protobuf::Descriptor& type, absl::string_view bytes) {
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(2 * bytes.size()));
  protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                       static_cast<int>(bytes.size()));
  Counts counts;
  Count(type, input, counts);
  if (counts.holdings > kMostHoldings)
    return BadInput(
        "ranks: the request is over the limit of 1,000,000 holdings; send them to StreamCheck");
  if (std::max(counts.tensors, counts.specs_and_parts) > kMaxTensorsInRequest) {
    return BadInput("tensors: the request is over the limit of 100,000 ",
                    counts.tensors > kMaxTensorsInRequest ? "tensors" : "parts and sources",
                    "; split it");
  }
  SAMESEED_RETURN_IF_ERROR(
      Allowance::Charge(counts.memory - std::min<uint64_t>(counts.memory, 2 * bytes.size())));
  return counts.all_known;
}

}  // namespace sameseed::wire
