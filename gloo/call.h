#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/compression.h"
#include "gloo/data_type.h"
#include "gloo/device_stream.h"

GLOO_NAMESPACE_BEGIN
namespace regloo_api {

/// With P ranks, `Call::count` and `Call::counts` describe the buffers as follows, in elements.
/// Blocks are packed in rank order.
enum class CollectiveKind : uint8_t {
  Allreduce,       ///< input: count. output: count
  Reduce,          ///< input: count. output: count, on the root only
  ReduceScatter,   ///< input: P * count. output: count
  ReduceScatterv,  ///< input: the sum of counts. output: counts[rank]
  Broadcast,       ///< input: count, on the root only. output: count
  Allgather,       ///< input: count. output: P * count
  Allgatherv,      ///< input: counts[rank]. output: the sum of counts
  Gather,          ///< input: count. output: P * count, on the root only
  Gatherv,         ///< input: count. output: the sum of counts; both on the root only
  Scatter,         ///< input: P * count, on the root only. output: count
  Alltoall,        ///< input: P * count. output: P * count
  Alltoallv,       ///< input: the sum of counts. output: the sum of receiveCounts
  Barrier,
};

/// The algorithms that a call can force. `algorithmsFor` tells which a collective has.
enum class AlgorithmKind : uint8_t {
  Auto,
  Ring,
  HalvingDoubling,
  RecursiveDoubling,
  Bcube,
  OneShot,
  TwoShot,
  Direct,
  Tree,
  Hierarchical,
  Bruck,
};

/// Whose rules a call follows. Calls with different rules never match, whatever their tags. Under
/// Gloo's, a rank that only sends does not return until its receivers have joined in.
enum class Semantics : uint8_t {
  Native,
  GlooFunction,  ///< Each collective has tags of its own.
  GlooClass,     ///< The tag names an instance of a class.
};

/// The spelling used in errors, in settings and on the command line: "reduce_scatter", "ring".
GLOO_API const char* toString(CollectiveKind collective);
GLOO_API const char* toString(AlgorithmKind algorithm);

/// The algorithms of a collective, without `Auto`.
GLOO_API std::vector<AlgorithmKind> algorithmsFor(CollectiveKind collective);

/// The algorithm of that name. Throws `EnforceNotMet`, with the allowed names, if there is none.
GLOO_API AlgorithmKind parseAlgorithm(const std::string& name);

/// A reduction: output, two inputs, and a number of elements. The output may equal either input.
using ReduceFunction = std::function<void(void*, const void*, const void*, size_t)>;

/// One collective call with its element type known only at run time. Every other spelling of a
/// collective becomes one of these. The buffers must outlive the call; the rest is copied.
struct Call {
  CollectiveKind collective = CollectiveKind::Barrier;

  DataType type = DataType::Opaque;
  size_t elementSize = 1;

  /// A call is in place when the smaller buffer is this rank's block of the larger one, or both
  /// are the same. Any other overlap is an error, and all-to-all allows none.
  const void* input = nullptr;
  void* output = nullptr;
  /// For a scatter with the `Direct` algorithm: one pointer for each rank, instead of `input`.
  const void* const* inputBlocks = nullptr;

  size_t count = 0;
  const size_t* counts = nullptr;         ///< One entry for each rank.
  const size_t* receiveCounts = nullptr;  ///< One entry for each rank.
  int root = 0;

  Op op = Op::Sum;
  const ReduceFunction* function = nullptr;  ///< Used when `op` is `Custom`.

  AlgorithmKind algorithm = AlgorithmKind::Auto;
  int radix = 2;            ///< Of `Bcube`.
  size_t segmentBytes = 0;  ///< The most that one pass of the algorithm covers; 0 is automatic.

  /// Ranks match calls by their order within a tag, so concurrent threads need distinct tags.
  uint32_t tag = 0;
  Semantics semantics = Semantics::Native;

  /// If not, ranks that only move data need agree on its bytes alone, whatever their types.
  bool compareTypes = true;

  /// For the whole call. Zero waits for ever; negative means the context's timeout.
  std::chrono::milliseconds timeout{-1};

  /// Set if the buffers are on a GPU.
  DeviceStream stream{};

  Compression compression = Compression::Auto;
  /// For error feedback in an allreduce that sums float32: `count` elements, to which this rank
  /// adds what its lossy compression has left out of the result.
  float* residual = nullptr;

  template <typename T>
  void setElementType() {
    type = dataTypeOf<T>();
    elementSize = sizeof(T);
  }
};

}  // namespace regloo_api
GLOO_NAMESPACE_END
