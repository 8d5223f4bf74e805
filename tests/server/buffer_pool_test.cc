// Lending and reusing buffers.
#include "server/buffer_pool.h"

#include <gmock/gmock.h>

namespace sameseed::server {
namespace {

class Buffers : public testing::Test {
 protected:
  BufferPool pool_{2};
};

TEST_F(Buffers, OnlySoManyCanBeBorrowedAtOnce) {
  EXPECT_TRUE(pool_.TryBorrow());
  EXPECT_TRUE(pool_.TryBorrow());
  EXPECT_FALSE(pool_.TryBorrow());
  pool_.Return();
  EXPECT_TRUE(pool_.TryBorrow());
  EXPECT_FALSE(pool_.TryBorrow());
}

TEST_F(Buffers, ALargeOneIsUsedAgainButNeverByTwoAtOnce) {
  std::shared_ptr<uint8_t> first = pool_.Take(BufferPool::kBufferBytes);
  const uint8_t* address = first.get();
  first.get()[BufferPool::kBufferBytes - 1] = 7;
  EXPECT_NE(pool_.Take(BufferPool::kBufferBytes).get(), address);
  first = nullptr;
  first = pool_.Take(BufferPool::kBufferBytes / 2);
  EXPECT_EQ(first.get(), address);
  EXPECT_EQ(first.get()[BufferPool::kBufferBytes - 1], 7);
}

}  // namespace
}  // namespace sameseed::server
