#pragma once

#include <cstddef>

namespace regloo {

/// Divides one element at a time: integers toward zero, and floating types by way of float64.
/// Defined for every type that supports `Avg`, except float64.
template <typename T>
void divideEach(void* data, size_t count, int divisor);

}  // namespace regloo
