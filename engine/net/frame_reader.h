#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/pack/packing_policy.h"
#include "engine/wire/frame.h"

namespace regloo {

class Inbox;
class Peer;

/// Reads a peer's frames.
///
/// A payload stays in the link's memory for its operation to consume there. It is copied out, or
/// buffered, only when somebody needs what lies behind it. Credit and grants bound what can be
/// buffered, so a link can always be drained.
class FrameReader {
 public:
  explicit FrameReader(Peer& peer) : peer_(peer) {}

  // The payload of the open frame, for the inbox that it was routed to.

  /// A packed payload is no use in parts, so it is collected here, and then handed over.
  bool isOpenFor(const Inbox& inbox) const { return inbox_ == &inbox && !header_.packing; }
  const FrameHeader& header() const { return header_; }
  size_t payloadLeft() const { return payloadLeft_; }
  ByteSpan peek();
  void release(size_t size);
  size_t receive(char* destination, size_t size);
  /// Discards the rest of the open frame if it is for this inbox.
  void forget(const Inbox& inbox);
  void forgetAny() { inbox_ = nullptr; }

  // Without an inbox, for InlineExecutor.

  enum class Arrival : uint8_t { Pending, Whole, Other };
  /// Tells whether the next frame is `expected`, credit aside, and all in one piece at `payload`.
  Arrival expectWhole(const FrameHeader& expected, const char*& payload);
  /// The same for a message, which may have any serial number, and be shorter.
  Arrival expectMessage(const FrameHeader& longest, const char*& payload);
  void takeWhole();

  // Progress.

  /// Whether there is a reason to read on.
  bool needed(bool drain) const;
  /// Reads headers while that holds, and wakes the inbox that can go on.
  void readFrames(bool drain);
  /// Buffers a payload that its operation did not take, if it is in the way.
  void clearTheWay(bool drain);

  void measurePace() { measuresPace_ = true; }
  /// The link's pace, if the peer should hear of it.
  std::optional<Pace> takePaceNews() {
    return std::exchange(paceChanged_, false) ? paceMeter_.takeNews() : std::nullopt;
  }

 private:
  bool readHeader();
  template <typename Suits>
  Arrival expect(size_t likelyLength, Suits suits, const char*& payload);
  void openFrame();
  bool readWhole(std::span<char> payload);
  bool readPacked();
  void noteWait();
  bool setAside();
  void advance(size_t size);

  Peer& peer_;
  bool behind_ = false;  // A pass that was to empty the link has left frames in it.
  FrameHeader header_{};
  size_t headerBytes_ = 0;
  bool open_ = false;  // The header has been acted on.
  size_t payloadLeft_ = 0;
  Inbox* inbox_ = nullptr;
  bool consumed_ = false;  // In this pass.
  std::string controlPayload_;
  std::vector<char> packedPayload_;
  bool measuresPace_ = false;
  bool paceChanged_ = false;
  PaceMeter paceMeter_;
};

}  // namespace regloo
