#pragma once

#include <cstddef>

namespace regloo::test {

/// How often this thread has called `operator new`. A program that asks must compile
/// allocations.cc, which replaces that operator, unless a sanitizer has done so already.
size_t allocationCount();

/// Of the allocations that other threads make from now on, lets `granted` succeed and then has
/// `refused` throw.
void refuseAllocationsElsewhere(size_t granted, size_t refused);
/// The same for all threads, this one too.
void refuseAllocations(size_t granted, size_t refused);
/// Has every later one of more bytes throw.
void refuseAllocationsOver(size_t bytes);
/// How many have thrown.
size_t refusedAllocationCount();

}  // namespace regloo::test
