#pragma once

// The loops that apply an operator to buffers. See operators.h for why the namespace is unnamed.

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/operators.h"

namespace regloo {
namespace {

/// Applies `Operator` to elements stored as `T`, in registers of up to `kRegisterBytes`. Even
/// single elements go through the vector operator, so a result cannot depend on its position.
template <size_t kRegisterBytes, typename T, typename Operator>
class Loop {
 public:
  static void run(void* out, const void* a, const void* b, size_t count, Operator op) {
    const size_t bytes = count * sizeof(T);
    auto* to = static_cast<std::byte*>(out);
    const auto* first = static_cast<const std::byte*>(a);
    const auto* second = static_cast<const std::byte*>(b);
    if (bytes < kLineBytes) {
      runShort(to, first, second, bytes, op);
    } else {
      runLong(to, first, second, bytes, op);
    }
  }

  /// The same, but with stores that go past the caches, where the processor has such.
  [[gnu::flatten]] static void stream(void* out, const void* a, const void* b, size_t count,
                                      Operator op) {
    const size_t bytes = count * sizeof(T);
    auto* to = static_cast<std::byte*>(out);
    const auto* first = static_cast<const std::byte*>(a);
    const auto* second = static_cast<const std::byte*>(b);
    size_t i = 0;
#if defined(__x86_64__)
    if (const size_t head = bytesToLine(to); head % sizeof(T) == 0 && head < bytes) {
      runShort(to, first, second, head, op);
      for (i = head; i + kLineBytes <= bytes; i += kLineBytes) {
        __builtin_prefetch(first + i + kPrefetchDistance);
        __builtin_prefetch(second + i + kPrefetchDistance);
        Vector<uint8_t, kLineBytes> line;
        auto* const lineBytes = reinterpret_cast<std::byte*>(&line);
        runLine(lineBytes, first + i, second + i, op);
        streamLine(to + i, lineBytes);
      }
      _mm_sfence();
    }
#endif
    runLong(to + i, first + i, second + i, bytes - i, op);
  }

 private:
  static constexpr size_t kLineBytes = 64;
  static constexpr size_t kAlignFromBytes = 1024;
  static constexpr size_t kPrefetchFromBytes = 16384;
  static constexpr size_t kPrefetchDistance = 1024;
  using Wide = Vector<T, kRegisterBytes / kLaneBytes<T, Operator>>;
  using Narrow = Vector<T, 16 / kLaneBytes<T, Operator>>;

  static size_t bytesToLine(const std::byte* address) {
    return -reinterpret_cast<uintptr_t>(address) % kLineBytes;
  }

  template <typename V>
  static V load(const std::byte* from) {
    V value;
    std::memcpy(&value, from, sizeof(value));
    return value;
  }

  template <typename V>
  static void store(std::byte* to, V value) {
    std::memcpy(to, &value, sizeof(value));
  }

#if defined(__x86_64__)
  // No wider than the stores that made the line, so that it can stay in registers.
  static void streamLine(std::byte* to, const std::byte* line) {
#if defined(__AVX512F__)
    if constexpr (sizeof(Wide) == kLineBytes) {
      return _mm512_stream_si512(reinterpret_cast<__m512i*>(to), load<__m512i>(line));
    }
#endif
#pragma GCC unroll 4
    for (size_t i = 0; i < kLineBytes; i += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + i), load<__m128i>(line + i));
    }
  }
#endif

  /// Works on the elements in one `Word`, with zeros in the other lanes.
  template <typename Word>
  static void runWord(std::byte* out, const std::byte* a, const std::byte* b, Operator op) {
    using Words = Recast<Word, Narrow>;
    const auto result = Words(op(Narrow(Words{load<Word>(a)}), Narrow(Words{load<Word>(b)})));
    store<Word>(out, result[0]);
  }

  static void runLine(std::byte* out, const std::byte* a, const std::byte* b, Operator op) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kLineBytes; i += sizeof(Wide)) {
      store(out + i, op(load<Wide>(a + i), load<Wide>(b + i)));
    }
  }

  [[gnu::noinline, gnu::flatten]] static void runShort(std::byte* out, const std::byte* a,
                                                       const std::byte* b, size_t bytes,
                                                       Operator op) {
    size_t i = 0;
    for (; i + sizeof(Narrow) <= bytes; i += sizeof(Narrow)) {
      store(out + i, op(load<Narrow>(a + i), load<Narrow>(b + i)));
    }
    if (i + sizeof(uint64_t) <= bytes) {
      runWord<uint64_t>(out + i, a + i, b + i, op);
      i += sizeof(uint64_t);
    }
    for (; i < bytes; i += sizeof(T)) {
      runWord<T>(out + i, a + i, b + i, op);
    }
  }

  [[gnu::noinline, gnu::flatten]] static void runLong(std::byte* out, const std::byte* a,
                                                      const std::byte* b, size_t bytes,
                                                      Operator op) {
    size_t i = 0;
    // A store that straddles two cache lines costs more than such a load, so align the output.
    const size_t head = bytesToLine(out);
    if (bytes >= kAlignFromBytes && head != 0 && head % sizeof(T) == 0) {
      runShort(out, a, b, head, op);
      i = head;
    }
    // The processor's own prefetcher stops at each page, and copes badly with loads that straddle
    // lines. Fetching ahead gains 30% from the second-level cache, and 15% from memory.
    if (bytes >= kPrefetchFromBytes) {
      for (; i + kPrefetchDistance < bytes; i += kLineBytes) {
        __builtin_prefetch(a + i + kPrefetchDistance);
        __builtin_prefetch(b + i + kPrefetchDistance);
        __builtin_prefetch(out + i + 2 * kPrefetchDistance);
        runLine(out + i, a + i, b + i, op);
      }
    }
    for (; i + kLineBytes <= bytes; i += kLineBytes) {
      runLine(out + i, a + i, b + i, op);
    }
    if (i < bytes) {
      runShort(out + i, a + i, b + i, bytes - i, op);
    }
  }
};

}  // namespace
}  // namespace regloo
