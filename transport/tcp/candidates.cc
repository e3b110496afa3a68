#include "transport/tcp/candidates.h"

#include <algorithm>
#include <cstring>

#include "common/bytes.h"
#include "gloo/transport/link.h"

namespace regloo::tcp {
namespace {

constexpr size_t kMostBytes = gloo::transport::Transport::kMaxAddressBytes;
constexpr uint8_t kIsIPv6 = 1;
constexpr uint8_t kHasPort = 2;
constexpr uint8_t kHasScope = 4;

std::vector<char> encodeAll(const SocketAddresses& candidates) {
  std::vector<char> bytes;
  uint16_t port = 0;
  for (const SocketAddress& address : candidates) {
    const bool hasPort = address.port != port;
    port = address.port;
    bytes.push_back((address.family == AF_INET6 ? kIsIPv6 : 0) | (hasPort ? kHasPort : 0) |
                    (address.scope != 0 ? kHasScope : 0));
    bytes.insert(bytes.end(), address.ip.begin(), address.ip.begin() + address.ipBytes());
    if (address.scope != 0) {
      const std::string_view scope = viewOf(address.scope);
      bytes.insert(bytes.end(), scope.begin(), scope.end());
    }
    if (hasPort) {
      bytes.push_back(static_cast<char>(port >> 8));
      bytes.push_back(static_cast<char>(port));
    }
  }
  return bytes;
}

}  // namespace

std::vector<char> encodeCandidates(const SocketAddresses& candidates) {
  SocketAddresses kept = candidates;
  for (size_t index = kept.size(); index-- > 0 && encodeAll(kept).size() > kMostBytes;) {
    const auto isOfItsKind = [&](const SocketAddress& other) {
      return other.family == kept[index].family && other.isLoopback() == kept[index].isLoopback();
    };
    if (std::any_of(kept.begin(), kept.begin() + index, isOfItsKind)) {
      kept.erase(kept.begin() + index);
    }
  }
  return encodeAll(kept);
}

std::optional<SocketAddresses> decodeCandidates(std::span<const char> bytes) {
  if (bytes.empty() || bytes.size() > kMostBytes) {
    return std::nullopt;
  }
  SocketAddresses candidates;
  for (uint16_t port = 0; !bytes.empty();) {
    const uint8_t flags = bytes[0];
    SocketAddress address;
    address.family = (flags & kIsIPv6) != 0 ? AF_INET6 : AF_INET;
    const size_t scopeBytes = (flags & kHasScope) != 0 ? sizeof address.scope : 0;
    const size_t size = 1 + address.ipBytes() + scopeBytes + ((flags & kHasPort) != 0 ? 2 : 0);
    if (flags > (kIsIPv6 | kHasPort | kHasScope) || bytes.size() < size) {
      return std::nullopt;
    }
    std::copy_n(&bytes[1], address.ipBytes(), address.ip.begin());
    std::memcpy(&address.scope, bytes.data() + 1 + address.ipBytes(), scopeBytes);
    if ((flags & kHasPort) != 0) {
      port = static_cast<uint8_t>(bytes[size - 2]) << 8 | static_cast<uint8_t>(bytes[size - 1]);
    }
    if (port == 0 || address.isWildcard()) {
      return std::nullopt;
    }
    address.port = port;
    candidates.push_back(address);
    bytes = bytes.subspan(size);
  }
  return candidates;
}

}  // namespace regloo::tcp
