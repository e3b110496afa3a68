#pragma once

#include "engine/member.h"

namespace regloo {

/// One message on its way out.
struct Outgoing {
  const char* data = nullptr;
  size_t size = 0;
  size_t sent = 0;
  uint64_t bodyId = 0;  ///< That of its first byte, if several peers get the same message.
  bool finished = false;
};

/// The sending end of one stream. It pays for frames with the peer's credit, and asks for a grant
/// when that will not do. When it cannot go on, it arranges to wake its owner once it can.
class Outbox {
 public:
  explicit Outbox(Operation& owner) : owner_(owner) {}

  /// `word` and `flags` go into the first frame.
  void open(Member& destination, const Key& key, uint64_t word, uint8_t flags = 0);
  void close();

  Member& destination() const { return *destination_; }
  bool started() const { return (flags_ & kFirst) == 0; }
  bool waiting() const { return hook_.linked() || demand_.isSet(); }
  /// Whether a frame from the destination concerns this stream.
  bool answers(const FrameHeader& header) const {
    return static_cast<int>(header.source) == destination_->rank && header.key() == key_;
  }

  /// Sends at most one frame from the first `ready` bytes of the message, and tells if it did.
  /// Throws RankGone if the destination can no longer receive.
  bool send(Outgoing& message, size_t ready);
  /// Opens the stream now with an empty frame, which fixes its place in the order of matching.
  void announce();
  void sendAck();
  /// Whether the destination has acknowledged the message. Throws RankGone if it never will.
  bool acknowledged();
  /// Makes `departed` cover all that has been sent to the peer so far, by any means.
  void coverEarlierFrames() { end_ = peer().position(); }
  /// Whether everything sent has left this process.
  bool departed();

  /// Takes a Grant or an Ack.
  void onAnswer(const FrameHeader& header);
  size_t creditNeeded() const { return creditNeeded_; }
  void wake();

 private:
  Peer& peer() const { return *destination_->peer; }
  FrameHeader dataHeader() const;
  void noteSent(const FrameHeader& header);

  Operation& owner_;
  Member* destination_ = nullptr;
  Key key_{};
  uint64_t word_ = 0;
  uint8_t flags_ = 0;  // For the next frame.
  bool asked_ = false;
  bool acknowledged_ = false;
  size_t granted_ = 0;
  size_t creditNeeded_ = 0;
  uint64_t end_ = 0;  // The peer's position after our latest frame; 0 once that has departed.
  Hook<Outbox> hook_{this};
  Demand demand_;
};

}  // namespace regloo
