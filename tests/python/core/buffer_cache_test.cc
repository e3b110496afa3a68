#include "python/core/buffer_cache.h"

#include <gtest/gtest.h>

#include <utility>

namespace regloo::python {
namespace {

TEST(BufferCache, KeepsOnlySizesThatRecur) {
  gloo::Context context(0, 1);
  const auto cache = std::make_shared<BufferCache>();
  const auto wasKept = [&] { return std::exchange(*cache->take(context, 100), 1) == 1; };
  EXPECT_FALSE(wasKept());
  EXPECT_FALSE(wasKept());
  EXPECT_TRUE(wasKept());
  cache->close();
  EXPECT_FALSE(wasKept());
}

}  // namespace
}  // namespace regloo::python
