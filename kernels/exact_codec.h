#pragma once

// Packing without loss. See operators.h for why the namespace is unnamed. Its loops have a fixed
// length, and the compiler turns them into the SIMD of each instruction set.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/codec.h"
#include "kernels/operators.h"

namespace regloo {
namespace {

/// The exponents of neighbouring gradients hardly vary, and many gradients are zero. Here an
/// exponent is the 8 bits after the sign, whatever the type. A block of 64 words starts with a tag:
///
/// - `kZeros`, and nothing else;
/// - `kSparse`, a mask of the words that are not zero, and those words;
/// - `kPlain`, and all the words;
/// - or the largest exponent. `kOffsetBits` masks follow, with how far each exponent lies below it;
///   then the other bytes of the words; and then the exponents whose offset is `kEscape`.
template <typename Word, int kOffsetBits>
class ExactCodec {
 public:
  static constexpr Codec codec() { return {kBlockBytes, pack, unpack}; }

 private:
  enum Tag : uint8_t { kZeros, kSparse, kPlain, kLeastExponent };
  static constexpr size_t kWords = 64;
  static constexpr size_t kBlockBytes = kWords * sizeof(Word);
  static constexpr int kWordBits = 8 * sizeof(Word);
  static constexpr uint8_t kEscape = (1 << kOffsetBits) - 1;

  /// A bit for each word, in the order that shifts of 8 bytes at a time give.
  using Mask = uint64_t;
  static constexpr Mask kLowBits = 0x0101010101010101;
  static constexpr size_t kOffsetsBytes = kOffsetBits * sizeof(Mask);
  static constexpr size_t kDenseBytes = kOffsetsBytes + kBlockBytes - kWords;

  /// The byte at `[i]` belongs to word i.
  struct Bytes {
    uint8_t& operator[](size_t word) { return bytes[word]; }
    alignas(kWords) uint8_t bytes[kWords];
  };

  static size_t countOf(Mask mask) { return __builtin_popcountll(mask); }

  template <typename Visit>
  static void forEachWord(Mask mask, Visit visit) {
    constexpr size_t kByteOrder = std::endian::native == std::endian::big ? 7 : 0;
    for (; mask != 0; mask &= mask - 1) {
      const size_t bit = __builtin_ctzll(mask);
      visit(bit % 8 * 8 + (bit / 8 ^ kByteOrder));
    }
  }

  static Mask gatherBit(const Bytes& values, int bit) {
    Mask mask = 0;
    for (int row = 0; row < 8; row++) {
      mask |= (loadAt<Mask>(&values, row) >> bit & kLowBits) << row;
    }
    return mask;
  }

  /// Moves the sign to the other end, which leaves the exponent in the top byte.
  static Word rotated(Word word) { return word << 1 | word >> (kWordBits - 1); }
  static Word unrotated(Word word) { return word >> 1 | word << (kWordBits - 1); }

  static char* packSparse(char* __restrict out, const char* __restrict in, Mask present) {
    *out++ = present == 0 ? kZeros : kSparse;
    if (present != 0) {
      storeAt(out, 0, present);
      out += sizeof present;
    }
    forEachWord(present, [&](size_t word) {
      storeAt(out, 0, loadAt<Word>(in, word));
      out += sizeof(Word);
    });
    return out;
  }

  static Mask findPresent(const char* in) {
    Bytes present;
    for (size_t word = 0; word < kWords; word++) {
      present[word] = loadAt<Word>(in, word) != 0 ? 1 : 0;
    }
    return gatherBit(present, 0);
  }

  static char* packBlock(char* __restrict out, const char* __restrict in) {
    Bytes exponents;
    uint8_t top = kLeastExponent;
    for (size_t word = 0; word < kWords; word++) {
      exponents[word] = loadAt<Word>(in, word) >> (kWordBits - 9);
      top = exponents[word] > top ? exponents[word] : top;
    }
    Bytes offsets;
    for (size_t word = 0; word < kWords; word++) {
      const uint8_t offset = top - exponents[word];
      offsets[word] = offset < kEscape ? offset : kEscape;
    }
    Mask escapes = ~Mask{0};
    for (int bit = 0; bit < kOffsetBits; bit++) {
      const Mask mask = gatherBit(offsets, bit);
      storeAt(out + 1, bit, mask);
      escapes &= mask;
    }

    const size_t denseBytes = kDenseBytes + countOf(escapes);
    // A zero is an escape, unless all the words are tiny.
    if (top < kEscape + kLeastExponent || countOf(escapes) > sizeof(Mask)) {
      const Mask present = findPresent(in);
      const size_t sparseBytes = sizeof present + countOf(present) * sizeof(Word);
      if (sparseBytes < denseBytes && sparseBytes < kBlockBytes) {
        return packSparse(out, in, present);
      }
    }
    if (denseBytes >= kBlockBytes) {
      *out++ = kPlain;
      return static_cast<char*>(std::memcpy(out, in, kBlockBytes)) + kBlockBytes;
    }
    *out = static_cast<char>(top);
    out += 1 + kOffsetsBytes;
    for (size_t byte = 0; byte + 1 < sizeof(Word); byte++, out += kWords) {
      for (size_t word = 0; word < kWords; word++) {
        out[word] = static_cast<char>(rotated(loadAt<Word>(in, word)) >> 8 * byte);
      }
    }
    forEachWord(escapes, [&](size_t word) { *out++ = static_cast<char>(exponents[word]); });
    return out;
  }

  static size_t pack(char* packed, const char* plain, size_t blocks, float* /*residual*/) {
    char* out = packed;
    for (size_t block = 0; block < blocks; block++) {
      out = packBlock(out, plain + block * kBlockBytes);
    }
    return out - packed;
  }

  // These return where the block ends, or null if that is more than `left` bytes on.

  static const char* unpackSparse(char* __restrict out, const char* __restrict in, size_t left) {
    if (left < sizeof(Mask)) {
      return nullptr;
    }
    const auto present = loadAt<Mask>(in, 0);
    if (left < sizeof present + countOf(present) * sizeof(Word)) {
      return nullptr;
    }
    in += sizeof present;
    std::memset(out, 0, kBlockBytes);
    forEachWord(present, [&](size_t word) {
      storeAt(out, word, loadAt<Word>(in, 0));
      in += sizeof(Word);
    });
    return in;
  }

  static const char* unpackDense(char* __restrict out, const char* __restrict in, size_t left,
                                 uint8_t top) {
    if (left < kDenseBytes) {
      return nullptr;
    }
    Mask escapes = ~Mask{0};
    for (int bit = 0; bit < kOffsetBits; bit++) {
      escapes &= loadAt<Mask>(in, bit);
    }
    if (left < kDenseBytes + countOf(escapes)) {
      return nullptr;
    }
    Bytes offsets;
    for (int row = 0; row < 8; row++) {
      Mask eight = 0;
      for (int bit = 0; bit < kOffsetBits; bit++) {
        eight |= (loadAt<Mask>(in, bit) >> row & kLowBits) << bit;
      }
      storeAt(&offsets, row, eight);
    }
    const char* const others = in + kOffsetsBytes;
    const auto join = [&](size_t word, uint8_t exponent) {
      Word value = exponent;
      for (size_t byte = sizeof(Word) - 1; byte-- > 0;) {
        value = value << 8 | loadAt<uint8_t>(others, byte * kWords + word);
      }
      storeAt(out, word, unrotated(value));
    };
    for (size_t word = 0; word < kWords; word++) {
      join(word, top - offsets[word]);
    }
    const char* next = in + kDenseBytes;
    forEachWord(escapes, [&](size_t word) { join(word, *next++); });
    return next;
  }

  static const char* unpackBlock(char* out, const char* in, size_t left, uint8_t tag) {
    switch (tag) {
      case kZeros: std::memset(out, 0, kBlockBytes); return in;
      case kSparse: return unpackSparse(out, in, left);
      case kPlain:
        if (left < kBlockBytes) {
          return nullptr;
        }
        std::memcpy(out, in, kBlockBytes);
        return in + kBlockBytes;
      default: return unpackDense(out, in, left, tag);
    }
  }

  static bool unpack(char* plain, size_t blocks, const char* packed, size_t size) {
    const char* const end = packed + size;
    for (size_t block = 0; block < blocks; block++) {
      if (packed == end) {
        return false;
      }
      packed = unpackBlock(plain + block * kBlockBytes, packed + 1, end - packed - 1, *packed);
      if (packed == nullptr) {
        return false;
      }
    }
    return packed == end;
  }
};

}  // namespace
}  // namespace regloo
