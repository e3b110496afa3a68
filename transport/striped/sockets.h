#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gloo/transport/link.h"

namespace regloo::striped {

using gloo::transport::ByteSpan;
using gloo::transport::Link;

// The places of a link's sockets.
constexpr uint32_t kFirst = 0;  ///< Carries the bytes as they are, until there is a control socket.
constexpr uint32_t kControl = 1;  ///< Carries small sends, and says on which stripe the others are.
constexpr uint32_t kFirstStripe = 2;
constexpr uint32_t kMostStripes = 32;

/// A send of this size is worth a second system call.
constexpr size_t kBulkBytes = size_t{32} << 10;

/// What a control socket carries, after 8 bytes that give the number of bytes sent on the first
/// socket.
struct Direction {
  uint32_t place;   ///< Where the next bytes are. On the control socket itself, they follow.
  uint32_t length;  ///< 0 says that the stripe may be used from now on, or if it was, no longer.
};

struct Socket {
  std::unique_ptr<Link> link;
  int descriptor = -1;
  bool open = false;
  bool unwritable = false;
  bool reset = false;  ///< `Spreader::findResets` has dealt with it.
  bool ended = false;  ///< Before the other end had opened the control socket.
  bool awaited = false;
  short watched = 0;
  uint64_t written = 0;
  uint64_t departed = 0;  ///< At least.
  uint64_t marked = 0;    ///< What had been written at the stream's mark.
  size_t recent = 0;      ///< Its part of the bytes sent lately.
  size_t inHost = 0;      ///< Its part of those that last waited in this host.
};

/// By their places.
using Sockets = std::vector<Socket>;

inline bool hasControl(const Sockets& sockets) {
  return sockets.size() > kControl && sockets[kControl].link;
}

inline bool hasOpenControl(const Sockets& sockets) {
  return sockets.size() > kControl && sockets[kControl].open;
}

}  // namespace regloo::striped
