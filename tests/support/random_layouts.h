// Random layouts, with what they must give worked out an element at a time.
#ifndef SAMESEED_TESTS_SUPPORT_RANDOM_LAYOUTS_H_
#define SAMESEED_TESTS_SUPPORT_RANDOM_LAYOUTS_H_

#include <memory>

#include "core/plan/plan.h"
#include "tests/support/dice.h"

namespace sameseed::test {

struct RandomLayout {
  std::shared_ptr<const Plan> arranged;
  std::shared_ptr<const Plan> literal;  // The same values in the same encoding, spelled out.
};

RandomLayout AnyLayout(Dice& dice);

// Wide matrices, transposed and perhaps interleaved, which the CPU has a kernel for.
RandomLayout AnyTransposition(Dice& dice);

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_RANDOM_LAYOUTS_H_
