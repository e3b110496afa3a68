#pragma once

// The loops that apply an operator to buffers. See operators.h for why the namespace is unnamed.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/operators.h"

namespace regloo {
namespace {  // NOLINT(cert-dcl59-cpp, google-build-namespaces)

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

 private:
  static constexpr size_t kLineBytes = 64;
  static constexpr size_t kAlignFromBytes = 1024;
  using Wide = Vector<T, kRegisterBytes / kLaneBytes<T, Operator>>;
  using Narrow = Vector<T, 16 / kLaneBytes<T, Operator>>;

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

  [[gnu::noinline, gnu::flatten]] static void runShort(std::byte* out, const std::byte* a,
                                                       const std::byte* b, size_t bytes,
                                                       Operator op) {
    size_t i = 0;
    for (; i + sizeof(Narrow) <= bytes; i += sizeof(Narrow)) {
      store(out + i, op(load<Narrow>(a + i), load<Narrow>(b + i)));
    }
    for (; i < bytes; i += sizeof(T)) {
      const Narrow result = op(Narrow{load<T>(a + i)}, Narrow{load<T>(b + i)});
      store<T>(out + i, result[0]);
    }
  }

  [[gnu::noinline, gnu::flatten]] static void runLong(std::byte* out, const std::byte* a,
                                                      const std::byte* b, size_t bytes,
                                                      Operator op) {
    size_t i = 0;
    // A store that straddles two cache lines costs more than such a load, so align the output.
    const size_t head = -reinterpret_cast<uintptr_t>(out) % kLineBytes;
    if (bytes >= kAlignFromBytes && head != 0 && head % sizeof(T) == 0) {
      runShort(out, a, b, head, op);
      i = head;
    }
    for (; i + kLineBytes <= bytes; i += kLineBytes) {
#pragma GCC unroll 8
      for (size_t j = 0; j < kLineBytes; j += sizeof(Wide)) {
        store(out + i + j, op(load<Wide>(a + i + j), load<Wide>(b + i + j)));
      }
    }
    if (i < bytes) {
      runShort(out + i, a + i, b + i, bytes - i, op);
    }
  }
};

}  // namespace
}  // namespace regloo
