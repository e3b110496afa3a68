#pragma once

// What the benchmarks of Gloo's host classes share with those of its CUDA classes.

#include <climits>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "gloo/common/string.h"
#include "gloo/types.h"
#include "tools/bench/benchmark.h"

namespace regloo::tools {

template <typename T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}

inline int narrow(size_t count) {
  if (count > INT_MAX) {
    throw std::invalid_argument(
        gloo::MakeString("Gloo's classes take counts up to ", INT_MAX, ", not ", count));
  }
  return static_cast<int>(count);
}

template <typename Algorithm, typename... Arguments>
Operation running(const Workload& workload, Arguments&&... arguments) {
  auto algorithm =
      std::make_shared<Algorithm>(workload.context, std::forward<Arguments>(arguments)...);
  return {[algorithm] { algorithm->run(); }};
}

/// Buffers of `count` operands. In each, `length` results from `start` on must end up in front.
template <typename T>
std::vector<T*> operands(Workload& workload, int rank, int ranks, size_t count, size_t start,
                         size_t length) {
  const int inputs = workload.settings.inputs;
  const Operands operands(workload.settings.type, gloo::Op::Sum, ranks * inputs);
  const Series result = operands.reduced().from(start);
  std::vector<T*> pointers;
  for (int input = 0; input < inputs; input++) {
    std::byte* data = workload.allocate(count, input);
    workload.supply(data, count, operands.of(rank * inputs + input));
    workload.expect(data, length, result);
    pointers.push_back(as<T>(data));
  }
  return pointers;
}

template <typename T>
std::vector<T*> allreduceOperands(Workload& workload) {
  const gloo::Context& context = *workload.context;
  return operands<T>(workload, context.rank, context.size, workload.count, 0, workload.count);
}

template <typename T, template <typename...> class Algorithm>
Operation allreduceClass(Workload& workload, const Benchmark& /*benchmark*/) {
  workload.context->base = workload.settings.base;
  const int count = narrow(workload.count);
  return running<Algorithm<T>>(workload, allreduceOperands<T>(workload), count);
}

template <typename T, template <typename...> class Algorithm>
Operation broadcastClass(Workload& workload, const Benchmark& /*benchmark*/) {
  const int root = workload.settings.root;
  // The CUDA class counts in an int.
  const size_t count = workload.settings.onGpu() ? narrow(workload.count) : workload.count;
  std::vector<T*> pointers;
  for (int input = 0; input < workload.settings.inputs; input++) {
    std::byte* data = workload.allocate(count, input);
    if (input == 0 && workload.context->rank == root) {
      workload.supply(data, count, workload.payloads.of(root));
    }
    workload.expect(data, count, workload.payloads.of(root));
    pointers.push_back(as<T>(data));
  }
  return running<Algorithm<T>>(workload, pointers, count, root);
}

template <auto ForSingle, auto ForHalf>
Operation byType(Workload& workload, const Benchmark& benchmark) {
  return (workload.settings.type == gloo::DataType::Float16 ? ForHalf : ForSingle)(workload,
                                                                                   benchmark);
}

template <template <typename...> class Algorithm>
constexpr auto kAllreduceClass =
    byType<allreduceClass<float, Algorithm>, allreduceClass<gloo::float16, Algorithm>>;

template <template <typename...> class Algorithm>
constexpr auto kBroadcastClass =
    byType<broadcastClass<float, Algorithm>, broadcastClass<gloo::float16, Algorithm>>;

}  // namespace regloo::tools
