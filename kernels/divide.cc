#include "kernels/divide.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "gloo/half.h"

namespace regloo {
namespace {

template <typename T>
T quotient(T value, int divisor) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(value / static_cast<std::common_type_t<T, int>>(divisor));
  } else {
    const double result = static_cast<double>(static_cast<float>(value)) / divisor;
    return T(std::isnan(result) ? std::numeric_limits<double>::quiet_NaN() : result);
  }
}

}  // namespace

template <typename T>
void divideEach(void* data, size_t count, int divisor) {
  auto* element = static_cast<std::byte*>(data);
  for (size_t i = 0; i < count; ++i, element += sizeof(T)) {
    T value;
    std::memcpy(&value, element, sizeof(T));
    value = quotient(value, divisor);
    std::memcpy(element, &value, sizeof(T));
  }
}

template void divideEach<int8_t>(void*, size_t, int);
template void divideEach<uint8_t>(void*, size_t, int);
template void divideEach<int16_t>(void*, size_t, int);
template void divideEach<uint16_t>(void*, size_t, int);
template void divideEach<int32_t>(void*, size_t, int);
template void divideEach<uint32_t>(void*, size_t, int);
template void divideEach<int64_t>(void*, size_t, int);
template void divideEach<uint64_t>(void*, size_t, int);
template void divideEach<gloo::float16>(void*, size_t, int);
template void divideEach<gloo::bfloat16>(void*, size_t, int);
template void divideEach<float>(void*, size_t, int);

}  // namespace regloo
