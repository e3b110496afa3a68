#pragma once

#include <cstddef>

namespace regloo::test {

/// How often this thread has called `operator new`. A program that asks must compile
/// allocations.cc, which replaces that operator, unless a sanitizer has done so already.
size_t allocationCount();

}  // namespace regloo::test
