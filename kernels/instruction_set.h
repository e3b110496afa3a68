#pragma once

#include <array>
#include <cstddef>

#include "gloo/data_type.h"
#include "kernels/codec.h"
#include "kernels/reduce.h"

namespace regloo {

constexpr size_t kDataTypeCount = static_cast<size_t>(gloo::DataType::Float64) + 1;
constexpr size_t kOpCount = static_cast<size_t>(gloo::Op::Custom) + 1;
constexpr size_t kCompressionCount = static_cast<size_t>(gloo::Compression::Int8) + 1;

/// The kernels of one element type. Null stands for an operation that it does not support.
struct TypeKernels {
  std::array<ReduceKernel, kOpCount> reduce{};  ///< Indexed by `Op`.
  std::array<FoldKernel, kOpCount> fold{};      ///< Likewise.
  ReduceKernel streamingSum = nullptr;
  std::array<Codec, kCompressionCount> codecs{};  ///< Indexed by `Compression`.
};

/// The kernels built for one instruction set, indexed by `DataType`.
using KernelTable = std::array<TypeKernels, kDataTypeCount>;

extern const KernelTable kPortableKernels;
extern const KernelTable kAvx2Kernels;
extern const KernelTable kAvx512Kernels;
extern const KernelTable kNeonKernels;

struct InstructionSet {
  const char* name;
  const KernelTable* kernels;  ///< Null if this CPU cannot run them.
};

/// Every instruction set that has kernels, the fastest first.
std::array<InstructionSet, 4> instructionSets();

}  // namespace regloo
