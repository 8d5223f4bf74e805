// Initializers as they were asked for, and their reduction to a few primitive ones.
#ifndef SAMESEED_CORE_SPEC_INITIALIZER_H_
#define SAMESEED_CORE_SPEC_INITIALIZER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/numbers.h"
#include "core/index/shape.h"

namespace sameseed {

struct Arrangement;
struct Indices;
struct TensorSpec;

namespace init {

struct Bits {};

struct Uniform {
  double low = 0;
  double high = 1;
};

struct Normal {
  double mean = 0;
  double std = 1;
};

// Bounds are absolute. With neither, they are mean -/+ 2 std; with one, the other side is open.
struct TruncatedNormal {
  double mean = 0;
  double std = 1;
  std::optional<double> low;
  std::optional<double> high;
};

struct Constant {
  Number value;
};

// Values in row-major order, repeated along leading axes.
struct Literal {
  std::shared_ptr<const std::vector<Number>> values;
  Shape nesting;  // The shape of the list, where it was written nested.
  // In a plan's source, perhaps a few of the values, such that a dtype that holds them holds all.
  std::shared_ptr<const std::vector<Number>> extremes = nullptr;
};

struct Eye {};

struct Dirac {
  uint64_t groups = 1;
};

struct Orthogonal {
  double gain = 1;
};

// Which axes the fans come from. The default is PyTorch's layout: (out, in, kernel...).
struct Fans {
  using Axes = sameseed::Axes;

  std::optional<Axes> in_axis;
  std::optional<Axes> out_axis;
  Axes batch_axis;
  uint64_t groups = 1;  // Divides fan-out.
};

// The numbers of these two are those of sameseed.v1.FanMode and sameseed.v1.Family.
enum class FanMode : uint8_t { kFanIn = 1, kFanOut, kFanAvg, kFanGeoAvg };
enum class Family : uint8_t { kUniform = 1, kNormal, kTruncatedNormal };

struct Xavier {
  Family family = Family::kUniform;
  double gain = 1;
  Fans fans;
};

struct Kaiming {
  Family family = Family::kUniform;
  double a = 0;
  FanMode mode = FanMode::kFanIn;
  std::string nonlinearity = "leaky_relu";
  Fans fans;
};

struct VarianceScaling {
  double scale = 1;
  FanMode mode = FanMode::kFanIn;
  Family family = Family::kTruncatedNormal;
  Fans fans;
};

// The L2 norms of another tensor along some of its axes. Only that one's shape and stages count: it
// draws from the sequence of the tensor that this initializes.
struct Norm {
  std::shared_ptr<const TensorSpec> of;
  Axes axes;
};

// The elements of other tensors, moved about. It takes no further stage, and no sequence.
struct Arranged {
  std::shared_ptr<const Arrangement> arrangement;
  // If not null, a global scale comes from these values instead of the tensor's own.
  std::shared_ptr<const Arrangement> amax_of;
};

}  // namespace init

using Initializer =
    std::variant<init::Bits, init::Uniform, init::Normal, init::TruncatedNormal, init::Constant,
                 init::Literal, init::Eye, init::Dirac, init::Orthogonal, init::Xavier,
                 init::Kaiming, init::VarianceScaling, init::Norm, init::Arranged>;

inline bool IsMadeFromOthers(const Initializer& initializer) {
  return std::holds_alternative<init::Norm>(initializer) ||
         std::holds_alternative<init::Arranged>(initializer);
}

// Reads a Python-style call, such as "kaiming_uniform(a=sqrt(5))".
absl::StatusOr<Initializer> ParseInitializer(absl::string_view text, Indices* indices = nullptr);

std::vector<absl::string_view> InitializerNames();

// Checks an initializer against the whole tensor's shape, and returns one that needs no fans and
// has no omitted bounds. Distributions of zero width become constants. Resolving twice changes
// nothing. What is made from other tensors is left as it is.
absl::StatusOr<Initializer> Resolve(const Initializer& initializer, const Shape& shape);

// The one spelling of a resolved initializer. ParseInitializer reads it back exactly, unless it is
// made from other tensors.
std::string FormatResolved(const Initializer& initializer);

// Makes one visitor for std::visit out of several lambdas.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_INITIALIZER_H_
