#include "tools/quantity.h"

#include <gtest/gtest.h>

#include <stdexcept>

namespace regloo::tools {
namespace {

TEST(Quantity, SizesHaveManySpellings) {
  for (const char* text : {"1M", "1m", "1MiB", "1mb", "1024K", "1048576", "1048576B"}) {
    EXPECT_EQ(parseSize(text), 1048576) << text;
  }
  EXPECT_EQ(parseSize("0"), 0);
  EXPECT_EQ(parseSize("1.5k"), 1536);
  EXPECT_EQ(parseSize("5G"), size_t{5} << 30);
}

TEST(Quantity, BadSizesAreRejected) {
  for (const char* text : {"", "M", "-1", "1X", "1 M", "0.5", "1e3", "inf", "nan", "1025T"}) {
    EXPECT_THROW(parseSize(text), std::invalid_argument) << text;
  }
}

TEST(Quantity, DurationsNeedAUnit) {
  EXPECT_EQ(parseDuration("250ms").count(), 250);
  EXPECT_EQ(parseDuration("1.1s").count(), 1100);
  EXPECT_EQ(parseDuration("2m").count(), 120000);
  EXPECT_EQ(parseDuration("1min").count(), 60000);
  EXPECT_EQ(parseDuration("2 Seconds").count(), 2000);
  EXPECT_EQ(parseSeconds("0.5").count(), 500);
  EXPECT_EQ(parseDuration("0").count(), 0);
  for (const char* text : {"", "5", "s", "-1s", "1d", "0.5ms", "501h"}) {
    EXPECT_THROW(parseDuration(text), std::invalid_argument) << text;
  }
}

}  // namespace
}  // namespace regloo::tools
