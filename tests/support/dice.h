// Random requests, the same for the same seed.
#ifndef SAMESEED_TESTS_SUPPORT_DICE_H_
#define SAMESEED_TESTS_SUPPORT_DICE_H_

#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "core/plan/plan.h"

namespace sameseed::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  uint64_t Below(uint64_t bound) { return random_() % bound; }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  // With at most about this many elements.
  std::shared_ptr<const Plan> AnyPlan(uint64_t most = UINT64_MAX);

  Scaling AnyScaling(Dtype dtype);
  Slice AnySlice(const Shape& shape);
  Slice AnySlice(const Plan& plan) { return OnBytes(plan, AnySlice(plan.shape())); }

  // With any cut that would split one of the plan's bytes moved back.
  static Slice OnBytes(const Plan& plan, Slice slice);

  // Cuts at random, again and again, so that the parts need not form a grid.
  std::vector<Slice> AnyPartition(const Shape& shape);

 private:
  TensorSpec AnySpec();
  Initializer AnyInitializer();
  SharedList<format::Program> AnySteps();
  TensorPart AnyPart(const Shape& shape);
  Axes AnyAxes(size_t rank);

  std::mt19937_64 random_;
};

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_DICE_H_
