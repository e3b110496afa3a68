#pragma once

// Packing that rounds. See operators.h for why the namespace is unnamed.

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/codec.h"
#include "kernels/operators.h"

namespace regloo {
namespace {

constexpr int32_t kMagnitudeBits = 0x7fffffff;
constexpr int32_t kInfinityBits = 0x7f800000;

/// Infinities and NaNs lose nothing.
template <typename V>
void addLoss(float* residual, size_t index, V value, V rounded) {
  if (residual != nullptr) {
    const V loss = value * 0 == 0 ? value - rounded : V{};
    storeAt(residual, index, loadAt<V>(residual, index) + loss);
  }
}

/// Float32 as the nearest bfloat16, which is finite if it was.
template <typename Half>
class BFloat16Codec {
 public:
  static constexpr Codec codec() { return {kQuantisedElements * sizeof(float), pack, unpack}; }

 private:
  using Value = typename Half::Value;
  using Stored = typename Half::Stored;
  using Bits = Recast<int32_t, Value>;
  static constexpr size_t kVectors = kQuantisedElements / Half::kLanes;
  static constexpr int32_t kLargestBits = 0x7f7f0000;

  static size_t pack(char* packed, const char* plain, size_t blocks, float* residual) {
    for (size_t index = 0; index < blocks * kVectors; index++) {
      const auto value = loadAt<Value>(plain, index);
      const Bits magnitude = Bits(value) & kMagnitudeBits;
      const Bits wouldOverflow = (magnitude > kLargestBits) & (magnitude < kInfinityBits);
      const Stored half = Half::narrow(settleNaN(Value(Bits(value) & ~(wouldOverflow & 0xffff))));
      storeAt(packed, index, half);
      addLoss(residual, index, value, Half::widen(half));
    }
    return blocks * kVectors * sizeof(Stored);
  }

  static bool unpack(char* plain, size_t blocks, const char* packed, size_t size) {
    if (size != blocks * kVectors * sizeof(Stored)) {
      return false;
    }
    for (size_t index = 0; index < blocks * kVectors; index++) {
      storeAt(plain, index, Half::widen(loadAt<Stored>(packed, index)));
    }
    return true;
  }
};

/// A byte for the scale of each block, and then a code for each element. A scale is a power of two,
/// so every type holds its multiples exactly. `kTopExponent` is that of the type's largest number.
template <typename Format, int kTopExponent>
class Int8Codec {
 public:
  static constexpr Codec codec() { return {kVectors * sizeof(Stored), pack, unpack}; }

 private:
  using Value = typename Format::Value;
  using Stored = typename Format::Stored;
  using Bits = Recast<int32_t, Value>;
  static constexpr size_t kLanes = Format::kLanes;
  static constexpr size_t kVectors = kQuantisedElements / kLanes;
  static constexpr size_t kPackedBytes = 1 + kQuantisedElements;
  // Codes change their width a tile at a time, in a loop that the compiler makes SIMD of.
  static constexpr size_t kTileBlocks = 64;

  static constexpr int32_t kLargestCode = 126;
  static constexpr int32_t kInfinityCode = 127;  // With its sign.
  static constexpr int32_t kNaNCode = -128;

  static constexpr int kMantissaBits = 23;
  static constexpr int32_t kBias = 127;

  template <size_t kDistance = kLanes / 2>
  static Bits largestInAllLanes(Bits bits) {
    if constexpr (kDistance == 0) {
      return bits;
    } else {
      const Bits other = [&]<size_t... kLane>(std::index_sequence<kLane...>) {
        return Bits{bits[kLane ^ kDistance]...};
      }
      (std::make_index_sequence<kLanes>());
      return largestInAllLanes<kDistance / 2>(bits > other ? bits : other);
    }
  }

  /// The biased exponent of the least scale at which `magnitude` has a code.
  static Bits scaleFor(Bits magnitude) {
    constexpr int kCodeBits = 6;  // Below the leading one.
    constexpr int32_t kCarry =
        (((2 << kCodeBits) - kLargestCode) << (kMantissaBits - kCodeBits)) - 1;
    constexpr int32_t kMost = kBias + kTopExponent - kCodeBits;
    const Bits exponent = ((magnitude + kCarry) >> kMantissaBits) - kCodeBits;
    const Bits normal = exponent > 1 ? exponent : 1;
    return normal < kMost ? normal : kMost;
  }

  static Bits encode(Value value, Bits scale) {
    constexpr float kRounder = 0x1.8p23F;
    constexpr auto kLimit = static_cast<float>(kLargestCode);
    const Bits magnitude = Bits(value) & kMagnitudeBits;
    const Value scaled = Value(magnitude) * Value((2 * kBias - scale) << kMantissaBits);
    const Bits rounded = Bits((scaled < kLimit ? scaled : kLimit) + kRounder) & 0xff;
    const Bits code = magnitude == kInfinityBits ? kInfinityCode : rounded;
    return magnitude > kInfinityBits ? kNaNCode : (Bits(value) < 0 ? -code : code);
  }

  static Value decode(Bits code, Bits scale) {
    const Value number = __builtin_convertvector(code, Value);
    const Value infinity = number * Value(Bits{} + kInfinityBits);
    const Value value = (code < 0 ? -code : code) == kInfinityCode
                            ? infinity
                            : number * Value(scale << kMantissaBits);
    return code == kNaNCode ? kQuietNaN<float> : value;
  }

  static uint8_t packBlock(int32_t* codes, const char* plain, size_t block, float* residual) {
    Value values[kVectors];
    Bits largest{};
    for (size_t vector = 0; vector < kVectors; vector++) {
      values[vector] = Format::widen(loadAt<Stored>(plain, block * kVectors + vector));
      const Bits magnitude = Bits(values[vector]) & kMagnitudeBits;
      const Bits finite = magnitude & (magnitude < kInfinityBits);
      largest = finite > largest ? finite : largest;
    }
    const Bits scale = scaleFor(largestInAllLanes(largest));
    for (size_t vector = 0; vector < kVectors; vector++) {
      const Bits code = encode(values[vector], scale);
      storeAt(codes, vector, code);
      addLoss(residual, block * kVectors + vector, values[vector], decode(code, scale));
    }
    return scale[0];
  }

  static size_t pack(char* packed, const char* plain, size_t blocks, float* residual) {
    for (size_t first = 0; first < blocks; first += kTileBlocks) {
      const size_t count = blocks - first < kTileBlocks ? blocks - first : kTileBlocks;
      int32_t codes[kTileBlocks * kQuantisedElements];
      for (size_t block = 0; block < count; block++) {
        packed[first + block] = static_cast<char>(
            packBlock(codes + block * kQuantisedElements, plain, first + block, residual));
      }
      char* const out = packed + blocks + first * kQuantisedElements;
      for (size_t element = 0; element < count * kQuantisedElements; element++) {
        out[element] = static_cast<char>(codes[element]);
      }
    }
    return blocks * kPackedBytes;
  }

  static bool unpack(char* plain, size_t blocks, const char* packed, size_t size) {
    if (size != blocks * kPackedBytes) {
      return false;
    }
    for (size_t first = 0; first < blocks; first += kTileBlocks) {
      const size_t count = blocks - first < kTileBlocks ? blocks - first : kTileBlocks;
      int32_t codes[kTileBlocks * kQuantisedElements];
      const char* const in = packed + blocks + first * kQuantisedElements;
      for (size_t element = 0; element < count * kQuantisedElements; element++) {
        codes[element] = static_cast<int8_t>(in[element]);  // NOLINT(bugprone-signed-char-misuse)
      }
      for (size_t block = 0; block < count; block++) {
        const Bits scale = Bits{} + static_cast<uint8_t>(packed[first + block]);
        for (size_t vector = 0; vector < kVectors; vector++) {
          const Value value = decode(loadAt<Bits>(codes, block * kVectors + vector), scale);
          storeAt(plain, (first + block) * kVectors + vector, Format::narrow(value));
        }
      }
    }
    return true;
  }
};

}  // namespace
}  // namespace regloo
