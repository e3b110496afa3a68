#pragma once

#include <string>

#include "engine/net/connector.h"

// Exchanges between ranks that have no working group in common: before it starts, or after it
// failed. Their frames carry the sender's group number in `ordinal`, the addressee's rank in
// `word`, and the kind of message in `tag`.
namespace regloo {

/// The answer to any message for a handler that is not, or no longer, there.
constexpr uint64_t kAbsent = 0;

/// The header of a reply to such a frame.
inline FrameHeader replyTo(const FrameHeader& heard, uint64_t message) {
  FrameHeader reply{};
  reply.kind = heard.kind;
  reply.group = heard.ordinal;
  reply.source = static_cast<uint32_t>(heard.word);
  reply.ordinal = heard.group;
  reply.tag = message;
  reply.word = heard.source;
  return reply;
}

/// Sends data of any length, as several messages.
inline void sendInParts(Peer& peer, const FrameHeader& header, const std::string& data) {
  for (size_t sent = 0; sent < data.size(); sent += kMaxControlBytes) {
    peer.sendControl(header, data.substr(sent, kMaxControlBytes));
  }
}

/// This rank's side of an exchange.
class ControlHandler {
 public:
  virtual void hear(Peer& peer, const FrameHeader& header, const std::string& payload) = 0;
  virtual void onPeerLost() = 0;

 protected:
  ~ControlHandler() = default;
};

/// An exchange with one other rank. It keeps its peer from being forgotten.
class ControlExchange {
 public:
  ControlExchange(Connector& connector, Peer& peer, FrameKind kind, const Record& own,
                  Record theirs)
      : record(std::move(theirs)), peer(peer), connector_(connector) {
    header_.kind = kind;
    header_.group = record.group;
    header_.source = own.rank;
    header_.ordinal = own.group;
    header_.word = record.rank;
    peer.users++;
  }
  ControlExchange(const ControlExchange&) = delete;
  ControlExchange& operator=(const ControlExchange&) = delete;
  ~ControlExchange() {
    peer.users--;
    connector_.release(peer);
  }

  void send(uint64_t message, const std::string& payload = {}) {
    header_.tag = message;
    peer.sendControl(header_, payload);
  }
  void sendInParts(uint64_t message, const std::string& data) {
    header_.tag = message;
    regloo::sendInParts(peer, header_, data);
  }
  bool sent(const Peer& from, const FrameHeader& header) const {
    return &from == &peer && header.ordinal == record.group;
  }
  /// Why there is no link to it, or none yet.
  std::string obstacle() const { return connector_.obstacle(peer); }

  const Record record;
  Peer& peer;

 private:
  Connector& connector_;
  FrameHeader header_{};
};

}  // namespace regloo
