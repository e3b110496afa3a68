#pragma once

// Which loop and operator serve each type and `Op`. See operators.h for why the namespace is
// unnamed.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "gloo/data_type.h"
#include "gloo/half.h"
#include "kernels/divide.h"
#include "kernels/instruction_set.h"
#include "kernels/loops.h"
#include "kernels/operators.h"

namespace regloo {
namespace {

/// Builds the kernels of an instruction set. `Isa` gives `kRegisterBytes`, and `widen` and `narrow`
/// between float16 and float32, for 4 lanes and for a register of float32.
template <typename Isa>
class TableBuilder {
 public:
  static constexpr KernelTable build() {
    TableBuilder builder;
    builder.addBool();
    builder.addInteger<int8_t>();
    builder.addInteger<uint8_t>();
    builder.addInteger<int16_t>();
    builder.addInteger<uint16_t>();
    builder.addInteger<int32_t>();
    builder.addInteger<uint32_t>();
    builder.addInteger<int64_t>();
    builder.addInteger<uint64_t>();
    builder.addFloat<gloo::float16, int16_t, HalfOrder<0x7c00>, OnIsaFloat16>();
    builder.addFloat<gloo::bfloat16, int16_t, HalfOrder<0x7f80>, OnBFloat16>();
    builder.addFloat<float, float, NativeOrder, Directly>();
    builder.addFloat<double, double, NativeOrder, Directly>();
    return builder.table_;
  }

 private:
  using Op = gloo::Op;
  template <typename Operator>
  using OnIsaFloat16 = OnFloat16<Isa, Operator>;
  template <typename Operator>
  using Directly = Operator;

  template <typename Stored, typename Operator>
  static void reduce(void* out, const void* a, const void* b, size_t count) {
    Loop<Isa::kRegisterBytes, Stored, Operator>::run(out, a, b, count, Operator{});
  }

  template <typename Stored, typename Operator>
  static void stream(void* out, const void* a, const void* b, size_t count) {
    Loop<Isa::kRegisterBytes, Stored, Operator>::stream(out, a, b, count, Operator{});
  }

  template <typename T, typename Stored, typename Operator>
  static void divide(void* data, size_t count, int divisor) {
    if constexpr (!std::is_same_v<T, double>) {
      // Past these limits float32 would round twice: the divisor, or the quotient onto a tie.
      if (divisor > (std::is_same_v<T, float> ? 1 << 24 : 1 << 12)) {
        divideEach<T>(data, count, divisor);
        return;
      }
    }
    Loop<Isa::kRegisterBytes, Stored, Operator>::run(data, data, data, count,
                                                     Operator{DivideBy{divisor}});
  }

  template <typename T>
  constexpr TypeKernels& row() {
    return table_[static_cast<size_t>(gloo::dataTypeOf<T>())];
  }

  template <typename T>
  constexpr void add(std::initializer_list<Op> ops, ReduceKernel kernel) {
    for (const Op op : ops) {
      row<T>().reduce[static_cast<size_t>(op)] = kernel;
    }
  }

  constexpr void addBool() {
    add<bool>({Op::Sum, Op::Max, Op::BitOr}, reduce<uint8_t, BitOr>);
    add<bool>({Op::Product, Op::Min, Op::BitAnd}, reduce<uint8_t, BitAnd>);
    add<bool>({Op::BitXor}, reduce<uint8_t, BitXor>);
    row<bool>().streamingSum = stream<uint8_t, BitOr>;
  }

  template <typename T>
  constexpr void addInteger() {
    using Unsigned = std::make_unsigned_t<T>;  // Gives the same bits, and wraps on overflow.
    add<T>({Op::Sum, Op::Avg}, reduce<Unsigned, Sum>);
    add<T>({Op::Product}, reduce<Unsigned, Product>);
    add<T>({Op::Min}, reduce<T, Min<NativeOrder>>);
    add<T>({Op::Max}, reduce<T, Max<NativeOrder>>);
    add<T>({Op::BitAnd}, reduce<Unsigned, BitAnd>);
    add<T>({Op::BitOr}, reduce<Unsigned, BitOr>);
    add<T>({Op::BitXor}, reduce<Unsigned, BitXor>);
    row<T>().streamingSum = stream<Unsigned, Sum>;
    row<T>().divide = divideEach<T>;
  }

  template <typename T, typename Stored, typename Order, template <typename> class Apply>
  constexpr void addFloat() {
    add<T>({Op::Sum, Op::Avg}, reduce<Stored, Apply<Sum>>);
    add<T>({Op::Product}, reduce<Stored, Apply<Product>>);
    add<T>({Op::Min}, reduce<Stored, Min<Order>>);
    add<T>({Op::Max}, reduce<Stored, Max<Order>>);
    row<T>().streamingSum = stream<Stored, Apply<Sum>>;
    row<T>().divide = divide<T, Stored, Apply<DivideBy>>;
  }

  KernelTable table_{};
};

}  // namespace
}  // namespace regloo
