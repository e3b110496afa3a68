#include "gloo/types.h"

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "gloo/data_type.h"
#include "kernels/instruction_set.h"

namespace regloo {
namespace {

TEST(Slot, PacksPrefixTagAndOffset) {
  const auto slot = gloo::Slot::build(gloo::kAlltoallSlotPrefix, 0xfedcba98);
  EXPECT_EQ(uint64_t{slot}, 0x08fedcba98000000U);
  EXPECT_EQ(uint64_t{slot + uint8_t{200} + uint8_t{55}}, 0x08fedcba980000ffU);
}

TEST(Slot, RefusesAnOffsetPast255) {
  const auto slot = gloo::Slot::build(gloo::kGatherSlotPrefix, 0) + uint8_t{255};
  EXPECT_THROW(slot + uint8_t{1}, std::runtime_error);
}

TEST(DataTypes, HaveNamesAndSizes) {
  std::string all;
  for (size_t i = 0; i < kDataTypeCount; ++i) {
    const auto type = static_cast<gloo::DataType>(i);
    all += std::string(toString(type)) + ":" + std::to_string(sizeOf(type)) + " ";
  }
  EXPECT_EQ(all,
            "opaque:0 bool:1 int8:1 uint8:1 int16:2 uint16:2 int32:4 uint32:4 int64:8 uint64:8 "
            "float16:2 bfloat16:2 float32:4 float64:8 ");
}

TEST(Ops, HaveNames) {
  std::string all;
  for (size_t i = 0; i < kOpCount; ++i) {
    all += std::string(toString(static_cast<gloo::Op>(i))) + " ";
  }
  EXPECT_EQ(all, "sum product min max avg band bor bxor custom ");
}

}  // namespace
}  // namespace regloo
