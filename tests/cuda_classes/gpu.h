#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gloo/algorithm.h"
#include "gloo/cuda.h"

// CUDA does not survive a fork, so only the ranks of these tests use it, and never their parent.
namespace regloo::test {

/// Skips its tests unless there is a real GPU.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override;
};

/// Delays a stream, so that work which does not follow it comes too early.
void holdUp(cudaStream_t stream, int milliseconds);

/// Where the buffers of a class are, and how it is ordered.
struct Arrangement {
  int pointers;
  bool streams;
  int count;
};

/// What each buffer must hold afterwards, from the values that all buffers of all ranks held at
/// one position, in that order.
using Reference = std::function<double(const std::vector<double>&)>;

/// An element type, with its conversions.
struct Element {
  size_t size;
  bool whole;
  double tolerance;  ///< Of one rounding, relative.
  void (*store)(double value, void* element);
  double (*load)(const void* element);
};

using Streams = std::vector<cudaStream_t>;
using MakeAlgorithm =
    std::function<std::unique_ptr<gloo::Algorithm>(const std::vector<void*>&, const Streams&)>;

/// Makes an instance and runs it twice on random data, with the buffers on all GPUs in turn. With
/// streams, the inputs are still on their way when it is run.
void checkAlgorithm(gloo::Context& context, const std::string& name, const Element& element,
                    Arrangement arrangement, const MakeAlgorithm& make, const Reference& reference);

}  // namespace regloo::test
