// The reduction kernels beside memcpy, as <kind>/<type>/<op>/<instruction set>/bytes:N/skew:N.
// The kind is `reduce`, or `fold` for a fold of two sources.
// Rates count the bytes of output. Skew is how far the operands are off the output's alignment.

#include <benchmark/benchmark.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "gloo/common/string.h"
#include "gloo/data_type.h"
#include "kernels/instruction_set.h"

namespace regloo {
namespace {

using gloo::DataType;
using gloo::Op;

/// Times `body(out, a, b, bytes)` with the benchmark's size and skew.
template <typename Body>
void measure(benchmark::State& state, Body body) {
  constexpr size_t kPage = 4096;
  constexpr uint8_t kFill = 0x3c;  // A normal number in every floating type; subnormals are slower.
  const auto bytes = static_cast<size_t>(state.range(0));
  const auto skew = static_cast<size_t>(state.range(1));
  const size_t stride = (bytes / kPage + 2) * kPage;
  std::vector<uint8_t> memory(3 * stride + kPage, kFill);
  uint8_t* out = memory.data() + -reinterpret_cast<uintptr_t>(memory.data()) % kPage;
  // A quarter of a page apart, so that loads do not appear to depend on the latest stores.
  const uint8_t* a = out + stride + kPage / 4 + skew;
  const uint8_t* b = out + 2 * stride + kPage / 2 + 2 * skew;
  for ([[maybe_unused]] auto iteration : state) {
    body(out, a, b, bytes);
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

/// Adds a benchmark at sizes for the latency path, L1, L2 and memory.
template <typename Body>
void add(const std::string& name, Body body) {
  benchmark::RegisterBenchmark(name.c_str(), [body](auto& state) { measure(state, body); })
      ->ArgNames({"bytes", "skew"})
      ->Args({8, 0})
      ->ArgsProduct({{8 << 10, 256 << 10, 64 << 20}, {0, 8}});
}

void addKernels(DataType type, const char* instructionSet, const TypeKernels& kernels) {
  const int shift = __builtin_ctzl(sizeOf(type));  // A division would show in the 8-byte time.
  for (size_t column = 0; column < kOpCount; ++column) {
    const auto op = static_cast<Op>(column);
    const ReduceKernel kernel = kernels.reduce[column];
    if (kernel != nullptr) {
      add(gloo::MakeString("reduce/", toString(type), "/", toString(op), "/", instructionSet),
          [=](void* out, const void* a, const void* b, size_t bytes) {
            kernel(out, a, b, bytes >> shift);
          });
    }
    if (const FoldKernel fold = kernels.fold[column]) {
      add(gloo::MakeString("fold/", toString(type), "/", toString(op), "/", instructionSet),
          [=](void* out, const void* a, const void* b, size_t bytes) {
            const std::array<FoldSource, 2> sources{
                {{static_cast<const char*>(a)}, {static_cast<const char*>(b)}}};
            fold({type, op, 2}, {static_cast<char*>(out)}, sources.data(), 2, bytes >> shift);
          });
    }
  }
}

bool addAll() {
  add("memcpy",
      [](void* out, const void* a, const void*, size_t bytes) { std::memcpy(out, a, bytes); });
  for (auto row = static_cast<size_t>(DataType::Bool); row < kDataTypeCount; ++row) {
    for (const auto& [name, kernels] : instructionSets()) {
      if (kernels != nullptr) {
        addKernels(static_cast<DataType>(row), name, (*kernels)[row]);
      }
    }
  }
  return true;
}

[[maybe_unused]] const bool kAdded = addAll();

}  // namespace
}  // namespace regloo
