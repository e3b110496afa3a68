#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "gloo/common/abi.h"

GLOO_NAMESPACE_BEGIN

struct float16;
namespace regloo_api {

struct bfloat16;

/// Element types that the built-in operators know. Any other type is `Opaque`: it can be moved,
/// and reduced by a custom function.
enum class DataType : uint8_t {
  Opaque,
  Bool,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

/// Reduction operators. `Avg` is the sum divided by the number of ranks, rounded toward zero for
/// integers; that sum never overflows. `Min` and `Max` give NaN if any operand is NaN. The bitwise
/// ones take integers and bool.
enum class Op : uint8_t { Sum, Product, Min, Max, Avg, BitAnd, BitOr, BitXor, Custom };

/// The spelling used in errors and on the command line: "float32", "sum".
GLOO_API const char* toString(DataType type);
GLOO_API const char* toString(Op op);

/// Bytes in one element; 0 for `Opaque`.
GLOO_API size_t sizeOf(DataType type);

}  // namespace regloo_api

namespace detail {

constexpr DataType integerType(size_t bytes, bool isSigned) {
  switch (bytes) {
    case 1: return isSigned ? DataType::Int8 : DataType::UInt8;
    case 2: return isSigned ? DataType::Int16 : DataType::UInt16;
    case 4: return isSigned ? DataType::Int32 : DataType::UInt32;
    case 8: return isSigned ? DataType::Int64 : DataType::UInt64;
    default: return DataType::Opaque;
  }
}

constexpr bool isHalf(DataType type) {
  return type == DataType::Float16 || type == DataType::BFloat16;
}

constexpr bool isInteger(DataType type) {
  return type >= DataType::Int8 && type <= DataType::UInt64;
}

/// Bytes in the type that the library sums a half or an integer in, where it needs a wider one.
constexpr size_t wideSizeOf(DataType type) {
  switch (type) {
    case DataType::Int16:
    case DataType::UInt16:
    case DataType::Int32:
    case DataType::UInt32: return 8;
    case DataType::Int64:
    case DataType::UInt64: return 16;
    default: return 4;
  }
}

}  // namespace detail

namespace regloo_api {

template <typename T>
constexpr DataType dataTypeOf() {
  using U = std::remove_cv_t<T>;
  return std::is_same<U, bool>::value ? DataType::Bool
         : std::is_integral<U>::value ? detail::integerType(sizeof(U), std::is_signed<U>::value)
         : std::is_same<U, float16>::value  ? DataType::Float16
         : std::is_same<U, bfloat16>::value ? DataType::BFloat16
         : std::is_same<U, float>::value    ? DataType::Float32
         : std::is_same<U, double>::value   ? DataType::Float64
                                            : DataType::Opaque;
}

}  // namespace regloo_api

GLOO_NAMESPACE_END
