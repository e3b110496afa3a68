#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

// Plain values as bytes, in the host's byte order.
namespace regloo {

template <typename T>
std::string_view viewOf(const T& plain) {
  return {reinterpret_cast<const char*>(&plain), sizeof plain};
}

/// Takes fields off the front of some bytes. Past their end a text comes out short and a value is
/// padded with zeros, so that one look at `overrun` can follow many fields.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(size_t size) {
    overrun_ |= size > rest_.size();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename T>
  T value() {
    static_assert(std::is_trivially_copyable_v<T>);
    T plain{};
    take(sizeof plain).copy(reinterpret_cast<char*>(&plain), sizeof plain);
    return plain;
  }

  /// As `appendText` wrote it.
  template <typename Length>
  std::string_view text() {
    return take(value<Length>());
  }

  std::string_view rest() const { return rest_; }
  bool overrun() const { return overrun_; }

 private:
  std::string_view rest_;
  bool overrun_ = false;
};

/// Appends the length, which must fit its type, and then the text.
template <typename Length>
void appendText(std::string& bytes, std::string_view text) {
  bytes.append(viewOf(static_cast<Length>(text.size()))).append(text);
}

/// Nothing unless there are exactly as many bytes as it has.
template <typename T>
std::optional<T> valueIn(std::string_view bytes) {
  return bytes.size() == sizeof(T) ? std::optional(ByteReader(bytes).value<T>()) : std::nullopt;
}

}  // namespace regloo
