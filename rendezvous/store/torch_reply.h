#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace regloo {

/// Reads one reply of PyTorch's TCPStore: a 64-bit length and that many bytes. Gives nothing if the
/// length is one that no such store would send.
template <typename Connection>
std::optional<std::string> receiveTorchReply(Connection& connection) {
  constexpr uint64_t kMaxValueBytes = 8 << 20;  // The server's own limit.
  const auto fill = [&](std::span<char> room) {
    while (!room.empty()) {
      room = room.subspan(connection.receiveSome(room));
    }
  };
  uint64_t size = 0;
  fill({reinterpret_cast<char*>(&size), sizeof size});
  if (size > kMaxValueBytes) {
    return std::nullopt;
  }
  std::string value(size, '\0');
  fill(value);
  return value;
}

}  // namespace regloo
