#pragma once

// Slow, plain arithmetic that shares no code with the library. Elements are passed as their bits.

#include <cstdint>
#include <random>
#include <span>

#include "gloo/data_type.h"
#include "gloo/short_names.h"

namespace regloo::reference {

bool supports(gloo::DataType type, gloo::Op op);

uint64_t reduce(gloo::DataType type, gloo::Op op, uint64_t a, uint64_t b);
/// Exact for integers, and for floats whose sum a double holds.
uint64_t average(gloo::DataType type, std::span<const uint64_t> elements);

/// The value of a floating element.
double decode(gloo::DataType type, uint64_t bits);

/// The nearest floating element, ties to even. Any NaN gives the positive quiet NaN.
uint64_t encode(gloo::DataType type, double value);

/// A random element, often an awkward one: a zero, a limit, a subnormal, an infinity or a NaN.
uint64_t randomElement(gloo::DataType type, std::mt19937_64& random);

}  // namespace regloo::reference
