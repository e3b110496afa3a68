#pragma once

// The host's loop for a fold. See operators.h for why the namespace is unnamed.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/accumulators.h"
#include "kernels/operators.h"

namespace regloo {
namespace {

// A format says how `kLanes` elements are `Stored`, and the `Value` that arithmetic is done in.

template <typename T>
struct IntegerFormat {
  static constexpr size_t kLanes = 1;
  using Stored = T;
  using Value = WideInteger<T>;

  static Value widen(Stored stored) { return stored; }
  static Stored narrow(Value value) { return static_cast<T>(value); }
};

template <typename Isa, typename T>
struct FloatFormat {
  static constexpr size_t kLanes = Isa::kRegisterBytes / sizeof(T);
  using Stored = Vector<T, kLanes>;
  using Value = Stored;

  static Value widen(Stored stored) { return stored; }
  static Stored narrow(Value value) { return value; }
};

template <typename Isa>
struct Float16Format {
  static constexpr size_t kLanes = Isa::kRegisterBytes / sizeof(float);
  using Stored = Vector<int16_t, kLanes>;
  using Value = Vector<float, kLanes>;

  static Value widen(Stored stored) { return Isa::widen(stored); }
  static Stored narrow(Value value) { return Isa::narrow(value); }
};

template <typename Isa>
struct BFloat16Format {
  static constexpr size_t kLanes = Isa::kRegisterBytes / sizeof(float);
  using Stored = Vector<uint16_t, kLanes>;
  using Value = Vector<float, kLanes>;
  using Words = Vector<uint32_t, kLanes>;

  static Value widen(Stored stored) { return Value(Isa::zeroExtend(stored) << 16); }
  static Stored narrow(Value value) {
    return __builtin_convertvector(roundToUpperHalf(Words(value)) >> 16, Stored);
  }
};

/// The last elements are padded to a whole vector, so a result cannot depend on its position.
template <typename Format>
class FoldLoop {
 public:
  FoldLoop(bool wide, FoldResult result, const FoldSource* sources, size_t sourceCount)
      : wide_(wide), result_(result), sources_(sources), sourceCount_(sourceCount) {}

  /// Folds with copies of an empty accumulator.
  template <typename Accumulator>
  [[gnu::flatten]] void run(Accumulator empty, size_t count) const {
    const FoldLoop loop = *this;  // No store can change a local copy.
    size_t index = 0;
    for (; index + kBlockLanes <= count; index += kBlockLanes) {
      loop.prefetchResult(index);
      loop.store(loop.accumulate<kBlockVectors>(empty, index, kLanes), index, kLanes);
    }
    runByVectors(empty, index, count);
  }

  /// Tries `quick` on each block, and uses `general` wherever that `doubts` a lane.
  template <typename Quick, typename General>
  [[gnu::flatten]] void run(Quick quick, General general, size_t count) const {
    const FoldLoop loop = *this;
    size_t index = 0;
    for (; index + kBlockLanes <= count; index += kBlockLanes) {
      loop.prefetchResult(index);
      const auto block = loop.accumulate<kBlockVectors>(quick, index, kLanes);
      auto doubts = block.accumulators[0].doubts(loop.result_.partial);
#pragma GCC unroll 4
      for (size_t vector = 1; vector < kBlockVectors; ++vector) {
        doubts |= block.accumulators[vector].doubts(loop.result_.partial);
      }
      if (isAnySet(doubts)) [[unlikely]] {
        runByVectors(general, index, index + kBlockLanes);
      } else {
        loop.store(block, index, kLanes);
      }
    }
    runByVectors(general, index, count);
  }

 private:
  using Stored = typename Format::Stored;
  using Value = typename Format::Value;
  static constexpr size_t kLanes = Format::kLanes;
  static constexpr size_t kBlockVectors = 4;
  static constexpr size_t kBlockLanes = kBlockVectors * kLanes;
  static constexpr size_t kPrefetchDistance = 1024;

  template <typename Accumulator, size_t kVectors>
  struct Block {
    Accumulator accumulators[kVectors];
  };

  template <typename Mask>
  static bool isAnySet(Mask mask) {
    const auto words = Recast<uint64_t, Mask>(mask);
    uint64_t any = 0;
    for (size_t word = 0; word < sizeof(words) / sizeof(any); ++word) {
      any |= words[word];
    }
    return any != 0;
  }

  template <typename V>
  static V read(const char* data, size_t index, size_t lanes) {
    V value{};
    std::memcpy(&value, data + index * (sizeof(V) / kLanes), lanes * (sizeof(V) / kLanes));
    return value;
  }

  template <typename V>
  static void write(char* data, size_t index, size_t lanes, V value) {
    std::memcpy(data + index * (sizeof(V) / kLanes), &value, lanes * (sizeof(V) / kLanes));
  }

  bool isWide(int partial) const {
    return sizeof(Value) > sizeof(Stored) && wide_ && partial != 0;
  }

  /// Fetches a block's worth of lines, well ahead of `index`. See Loop::runLong.
  void prefetch(const char* data, int partial, size_t index) const {
    constexpr size_t kLineBytes = 64;
    const size_t elementSize = (isWide(partial) ? sizeof(Value) : sizeof(Stored)) / kLanes;
#pragma GCC unroll 4
    for (size_t at = 0; at < kBlockVectors * sizeof(Stored); at += kLineBytes) {
      __builtin_prefetch(data + index * elementSize + kPrefetchDistance + at);
    }
  }
  void prefetchResult(size_t index) const {
    prefetch(result_.data + kPrefetchDistance, result_.partial, index);
  }

  template <typename Accumulator>
  [[gnu::noinline, gnu::flatten]] void runByVectors(const Accumulator& empty, size_t index,
                                                    size_t end) const {
    for (; index + kLanes <= end; index += kLanes) {
      store(accumulate<1>(empty, index, kLanes), index, kLanes);
    }
    if (index < end) {
      store(accumulate<1>(empty, index, end - index), index, end - index);
    }
  }

  template <size_t kVectors, typename Accumulator>
  Block<Accumulator, kVectors> accumulate(const Accumulator& empty, size_t index,
                                          size_t lanes) const {
    return accumulate(empty, index, lanes, std::make_index_sequence<kVectors>());
  }

  template <typename Accumulator, size_t... kVector>
  auto accumulate(const Accumulator& empty, size_t index, size_t lanes,
                  std::index_sequence<kVector...> /*vectors*/) const {
    Block<Accumulator, sizeof...(kVector)> block{{(static_cast<void>(kVector), empty)...}};
    for (size_t source = 0; source < sourceCount_; ++source) {
      const char* const data = sources_[source].data;
      const int partial = sources_[source].partial;
      const auto add = [&](auto load, int ranks) {
        (block.accumulators[kVector].add(load(index + kVector * kLanes), ranks), ...);
      };
      const auto narrow = [&](size_t at) { return Format::widen(read<Stored>(data, at, lanes)); };
      prefetch(data, partial, index);
      if (partial == 0) {
        add(narrow, 0);
      } else if (isWide(partial)) {
        add([&](size_t at) { return read<Value>(data, at, lanes); }, partial);
      } else {
        add(narrow, partial);
      }
    }
    return block;
  }

  template <typename Accumulator, size_t kVectors>
  void store(const Block<Accumulator, kVectors>& block, size_t index, size_t lanes) const {
#pragma GCC unroll 4
    for (size_t vector = 0; vector < kVectors; ++vector) {
      Value value = block.accumulators[vector].result(result_.partial);
      if constexpr (!requires { block.accumulators[0].doubts(0); }) {
        value = settleNaN(value);
      }
      if (isWide(result_.partial)) {
        write(result_.data, index + vector * kLanes, lanes, value);
      } else {
        write(result_.data, index + vector * kLanes, lanes, Format::narrow(value));
      }
    }
  }

  bool wide_;
  FoldResult result_;
  const FoldSource* sources_;
  size_t sourceCount_;
};

}  // namespace
}  // namespace regloo
