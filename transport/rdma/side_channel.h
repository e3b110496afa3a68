#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gloo/transport/link.h"

namespace regloo::rdma {

using gloo::transport::Link;

/// Short notes between the two ends of an RDMA link, over a socket.
class SideChannel {
 public:
  /// No other protocol of this library begins with one of these bytes.
  enum class Kind : uint8_t {
    Hello = 0xf0,  ///< An encoded `Greeting`.
    Ready,         ///< The sender's wires are connected.
    Ping,
    Pong,
    ForWire,   ///< A byte for the rail, and the wire's note.
    Dropped,   ///< A byte for the rail that the sender does without, and the cause.
    Failed,    ///< With the cause.
    Farewell,  ///< With the number of packets that have left, and whether more are under way.
  };
  struct Note {
    Kind kind;
    std::string text;
  };

  explicit SideChannel(std::unique_ptr<Link> socket)
      : socket_(std::move(socket)), descriptor_(socket_->arm(false).fd) {
    socket_->disarm(false);
  }

  /// Never throws for a broken socket: `next` will find that.
  void tell(Kind kind, std::string_view text = {});
  /// Writes what is still to be told, and reads a note if one has arrived. Throws once it is
  /// broken.
  std::optional<Note> next();
  /// Whether the other end has taken any of it.
  bool spoken() const { return spoken_; }

  bool telling() const { return !unsent_.empty(); }
  /// Readable when `next` has something to do.
  int descriptor() const { return descriptor_; }

 private:
  struct Head {
    Kind kind;
    uint8_t unused;
    uint16_t size;
  };

  void write();
  bool fill(size_t size);

  std::unique_ptr<Link> socket_;
  int descriptor_;
  std::string unsent_;
  std::string unread_;
  bool spoken_ = false;
};

}  // namespace regloo::rdma
