#pragma once

// Which loop and operator serve each type and `Op`. See operators.h for why the namespace is
// unnamed.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "gloo/data_type.h"
#include "gloo/half.h"
#include "kernels/exact_codec.h"
#include "kernels/fold_loop.h"
#include "kernels/instruction_set.h"
#include "kernels/loops.h"
#include "kernels/lossy_codecs.h"
#include "kernels/operators.h"

namespace regloo {
namespace {

/// Builds the kernels of an instruction set. `Isa` gives `kRegisterBytes`, and `widen` and `narrow`
/// between float16 and float32, for 4 lanes and for a register of float32. `zeroExtend` fills a
/// register with 32-bit lanes from 16-bit ones.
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
    builder.addHalfFolds<gloo::float16, Float16Format<Isa>, kFloat16Range>();
    builder.addHalfFolds<gloo::bfloat16, BFloat16Format<Isa>, kFloat32Range>();
    builder.addFold<float>(Op::Avg, average<FloatFormat<Isa, float>, kFloat32Range>);
    builder.addFold<double>(Op::Avg, average<FloatFormat<Isa, double>, kFloat64Range>);
    builder.addCodecs();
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

  template <typename Format, template <typename> class Accumulator>
  static void fold(const Arithmetic& arithmetic, FoldResult result, const FoldSource* sources,
                   size_t sourceCount, size_t count) {
    FoldLoop<Format>(arithmetic.wide, result, sources, sourceCount)
        .run(Accumulator<typename Format::Value>(), count);
  }

  template <typename T>
  static void averageIntegers(const Arithmetic& arithmetic, FoldResult result,
                              const FoldSource* sources, size_t sourceCount, size_t count) {
    static_assert(sizeof(WideInteger<T>) == gloo::detail::wideSizeOf(gloo::dataTypeOf<T>()));
    FoldLoop<IntegerFormat<T>>(/*wide=*/true, result, sources, sourceCount)
        .run(IntegerAverage<WideInteger<T>>(arithmetic.ranks), count);
  }

  template <typename Format, const auto& kRange>
  static void average(const Arithmetic& arithmetic, FoldResult result, const FoldSource* sources,
                      size_t sourceCount, size_t count) {
    using Value = typename Format::Value;
    using Real = LaneOf<Value>;
    const OrdinaryRange<Real> range = rangeOfSums(arithmetic, sourceCount, kRange);
    FoldLoop<Format>(arithmetic.wide, result, sources, sourceCount)
        .run(OrdinaryAverage<Real, Value>(arithmetic.ranks, range),
             FloatAverage<Real, Value>(arithmetic.ranks, range), count);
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

  template <typename T>
  constexpr void addFold(Op op, FoldKernel kernel) {
    row<T>().fold[static_cast<size_t>(op)] = kernel;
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
    add<T>({Op::Sum}, reduce<Unsigned, Sum>);
    add<T>({Op::Product}, reduce<Unsigned, Product>);
    add<T>({Op::Min}, reduce<T, Min<NativeOrder>>);
    add<T>({Op::Max}, reduce<T, Max<NativeOrder>>);
    add<T>({Op::BitAnd}, reduce<Unsigned, BitAnd>);
    add<T>({Op::BitOr}, reduce<Unsigned, BitOr>);
    add<T>({Op::BitXor}, reduce<Unsigned, BitXor>);
    row<T>().streamingSum = stream<Unsigned, Sum>;
    addFold<T>(Op::Avg, averageIntegers<T>);
  }

  template <typename T, typename Stored, typename Order, template <typename> class Apply>
  constexpr void addFloat() {
    add<T>({Op::Sum}, reduce<Stored, Apply<Sum>>);
    add<T>({Op::Product}, reduce<Stored, Apply<Product>>);
    add<T>({Op::Min}, reduce<Stored, Min<Order>>);
    add<T>({Op::Max}, reduce<Stored, Max<Order>>);
    row<T>().streamingSum = stream<Stored, Apply<Sum>>;
  }

  template <typename T, typename Format, const auto& kRange>
  constexpr void addHalfFolds() {
    addFold<T>(Op::Sum, fold<Format, SumAccumulator>);
    addFold<T>(Op::Product, fold<Format, ProductAccumulator>);
    addFold<T>(Op::Avg, average<Format, kRange>);
  }

  template <typename T, typename Implementation>
  constexpr void addCodec(gloo::Compression compression) {
    row<T>().codecs[static_cast<size_t>(compression)] = Implementation::codec();
  }

  constexpr void addCodecs() {
    using enum gloo::Compression;
    // The offsets span about seven binades. That takes more bits where the exponent is shorter.
    addCodec<gloo::float16, ExactCodec<uint16_t, 6>>(Auto);
    addCodec<gloo::bfloat16, ExactCodec<uint16_t, 3>>(Auto);
    addCodec<float, ExactCodec<uint32_t, 3>>(Auto);
    addCodec<double, ExactCodec<uint64_t, 2>>(Auto);
    addCodec<float, BFloat16Codec<BFloat16Format<Isa>>>(BFloat16);
    addCodec<gloo::float16, Int8Codec<Float16Format<Isa>, 15>>(Int8);
    addCodec<gloo::bfloat16, Int8Codec<BFloat16Format<Isa>, 127>>(Int8);
    addCodec<float, Int8Codec<FloatFormat<Isa, float>, 127>>(Int8);
  }

  KernelTable table_{};
};

}  // namespace
}  // namespace regloo
