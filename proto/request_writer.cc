#include "proto/request_writer.h"

#include <algorithm>
#include <bit>

#include "core/base/status.h"
#include "core/plan/arrangement.h"
#include "core/syntax/expression.h"

namespace sameseed::wire {
namespace {

// A message's bytes. Each method takes the number that sameseed.proto gives the field.
class Message {
 public:
  Message& Unsigned(int field, uint64_t value) { return Tag(field, 0).Varint(value); }
  Message& Signed(int field, int64_t value) { return Tag(field, 0).Append(value); }
  Message& Real(int field, double value) { return Tag(field, 1).Append(value); }
  Message& Inner(int field, const Message& inner) { return Text(field, inner.bytes); }

  Message& Text(int field, absl::string_view text) {
    Tag(field, 2).Varint(text.size()).bytes.append(text.data(), text.size());
    return *this;
  }

  // Of uint64, sint64 or double, as the list's own type says.
  template <typename List>
  Message& Packed(int field, const List& list) {
    Message items;
    for (const auto item : list) items.Append(item);
    return items.bytes.empty() ? *this : Inner(field, items);
  }

  std::string bytes;

 private:
  Message& Tag(int field, int wire_type) { return Varint(field << 3 | wire_type); }

  Message& Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    bytes += static_cast<char>(value);
    return *this;
  }

  Message& Append(uint64_t value) { return Varint(value); }
  Message& Append(int64_t value) { return Varint(static_cast<uint64_t>(value) << 1 ^ value >> 63); }
  Message& Append(double value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
    return *this;
  }
};

// Whether a number comes back the same from a double, or from an sint64. A double loses the last
// digits of a long integer, and an sint64 loses fractions and the sign of a zero.
bool IsExactAsReal(const Number& number) {
  const __int128 whole = number.Whole().value_or(0);
  const bool fits_no_dtype =
      whole < INT64_MIN || whole > INT64_MAX;  // Then only the double counts.
  return fits_no_dtype || Number::Real(number.real).Whole() == number.Whole();
}

int64_t IntegerOf(const Number& number) { return static_cast<int64_t>(number.Whole().value_or(0)); }

bool IsExactAsInteger(const Number& number) {
  const Number read = Number::Integer(IntegerOf(number));
  return read.Whole() == number.Whole() &&
         std::bit_cast<uint64_t>(read.real) == std::bit_cast<uint64_t>(number.real);
}

Message StagesOf(const TensorSpec& spec);
Message SpecOf(const Plan& plan, absl::string_view name);

Message InitializerOf(const Initializer& initializer) {
  const auto kind = [](int field, const Message& inner) { return Message().Inner(field, inner); };
  const auto as_text = [&] { return Message().Text(13, FormatResolved(initializer)); };
  const Overloaded write = {
      [&](const init::Bits&) { return kind(1, {}); },
      [&](const init::Uniform& u) { return kind(2, Message().Real(1, u.low).Real(2, u.high)); },
      [&](const init::Normal& n) { return kind(3, Message().Real(1, n.mean).Real(2, n.std)); },
      [&](const init::TruncatedNormal& t) {
        Message inner = Message().Real(1, t.mean).Real(2, t.std);
        if (t.low) inner.Real(3, *t.low);
        if (t.high) inner.Real(4, *t.high);
        return kind(4, inner);
      },
      [&](const init::Constant& c) {
        if (IsExactAsReal(c.value)) return kind(5, Message().Real(1, c.value.real));
        if (!IsExactAsInteger(c.value)) return as_text();
        return kind(5, Message().Signed(2, IntegerOf(c.value)));
      },
      [&](const init::Literal& literal) {
        std::vector<double> reals;
        std::vector<int64_t> integers;
        for (const Number& value : *literal.values) {
          if (IsExactAsReal(value)) reals.push_back(value.real);
          if (IsExactAsInteger(value)) integers.push_back(IntegerOf(value));
        }
        if (integers.size() == literal.values->size())
          return kind(6, Message().Packed(2, integers));
        if (reals.size() == literal.values->size()) return kind(6, Message().Packed(1, reals));
        return as_text();
      },
      [&](const init::Eye&) { return kind(7, {}); },
      [&](const init::Dirac& d) { return kind(8, Message().Unsigned(1, d.groups)); },
      [&](const init::Orthogonal& o) { return kind(9, Message().Real(1, o.gain)); },
      [&](const init::Norm& n) {
        return kind(14, Message().Inner(1, StagesOf(*n.of)).Packed(2, n.axes));
      },
      [&](const auto& /*unresolved*/) { return as_text(); },
  };
  return std::visit(write, initializer);
}

Message ArrangedOf(const Plan& plan) {
  Message arranged = Message().Text(1, ArrangementOf(plan)->expression);
  for (const Arrangement::Operand* operand : SourcesOf(plan))
    arranged.Inner(2, SpecOf(*operand->plan, operand->name));
  if (AmaxOf(plan) != nullptr) arranged.Text(3, AmaxOf(plan)->expression);
  return arranged;
}

// The fields of a TensorSpec that say what its values are, given its stream.
Message StagesOf(const TensorSpec& spec) {
  Message message = Message().Packed(2, spec.shape);
  if (!std::holds_alternative<init::Arranged>(spec.init))
    message.Inner(3, InitializerOf(spec.init));
  for (const format::Program& step : spec.steps) message.Text(9, FormatStep(step));
  message.Packed(10, spec.zero_rows);
  for (const auto& [view, init, steps] : spec.parts) {
    Message part = Message().Unsigned(1, view.start).Packed(2, view.shape).Packed(3, view.strides);
    if (init) part.Inner(4, InitializerOf(*init));
    for (const format::Program& step : steps) part.Text(5, FormatStep(step));
    message.Inner(11, part);
  }
  if (spec.normalize != nullptr)
    message.Inner(12, Message().Packed(1, spec.normalize->axes).Real(2, spec.normalize->to));
  return message;
}

Message SpecWithoutDtype(const Plan& plan, absl::string_view name) {
  const TensorSpec& spec = plan.spec();
  Message message = StagesOf(spec);
  if (ArrangementOf(plan) != nullptr) message.Inner(3, Message().Inner(15, ArrangedOf(plan)));
  message.Text(1, name).Unsigned(4, spec.sequence.seed).Unsigned(5, spec.sequence.stream);
  message.Unsigned(6, spec.sequence.offset).Unsigned(8, static_cast<uint64_t>(spec.scaling));
  return message;
}

Message SpecOf(const Plan& plan, absl::string_view name) {
  Message message = SpecWithoutDtype(plan, name);
  message.Unsigned(7, static_cast<uint64_t>(plan.spec().dtype));
  return message;
}

Message RangeOf(Range range) { return Message().Unsigned(1, range.begin).Unsigned(2, range.end); }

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

}  // namespace

std::string SerializeRequest(Method method, absl::Span<const Task> tasks, uint64_t resume_offset,
                             uint32_t bins) {
  Message request;
  request.Unsigned(1, tasks.empty() ? format::kVersion : tasks[0].plan->format());
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    Message tensor;
    tensor.Inner(1, SpecOf(*task.plan, task.plan->name()));
    if (task.slice != Whole(task.plan->shape())) {
      Message slice;
      for (const Range range : task.slice) slice.Inner(1, RangeOf(range));
      tensor.Inner(2, slice);
    }
    if (!task.carries_share) tensor.Unsigned(4, 1);
    if (task.partial()) tensor.Inner(6, RangeOf(task.range));
    if (StartsWithAllParts(tasks.subspan(i))) {
      i += task.encoding().parts().size() - 1;
    } else if (task.encoding().scaled()) {
      tensor.Unsigned(5, static_cast<uint64_t>(task.part) + 1);
    }
    request.Inner(2, tensor);
  }
  if (method == Method::kGenerate) request.Unsigned(3, resume_offset);
  if (method == Method::kStats) request.Unsigned(4, bins);
  return std::move(request.bytes);
}

std::string SerializeWithoutDtype(const Plan& plan) {
  return SpecWithoutDtype(plan, plan.name()).bytes;
}

}  // namespace sameseed::wire
