#pragma once

#include "common/deadline.h"
#include "common/list.h"
#include "engine/wire/frame.h"
#include "transport/byte_queue.h"

namespace regloo {

class Outbox;
class Peer;

/// Copying a frame of up to this size costs less than the system call that it saves.
constexpr size_t kMostBatchedBytes = size_t{32} << 10;

/// How much of such frames one write carries.
constexpr size_t kBatchBytes = size_t{128} << 10;

/// Sends frames to a peer, follows how far they have got, and wakes the outboxes that wait for
/// that.
class FrameWriter {
 public:
  explicit FrameWriter(Peer& peer) : peer_(peer) {}

  /// It goes out ahead of any frame.
  void greet(ByteSpan greeting) { backlog_.prepend(greeting); }
  void dropBacklog() { backlog_ = {}; }

  /// Sends a whole frame, or nothing if the link has no room. Afterwards `payload` is not needed.
  bool trySend(FrameHeader& header, const char* payload, uint64_t bodyId);
  /// Sends a frame now, or a copy of it as soon as the link has room.
  void send(FrameHeader& header, const char* payload, uint64_t bodyId);
  /// Returns whether the link has taken all that was kept for it.
  bool writeBacklog();
  /// Whether the link has failed a write. Reading will find its end.
  bool failed() const { return failed_; }
  void forgetFailure() { failed_ = false; }

  /// The position in the outgoing bytes just after the latest frame.
  uint64_t position() const { return position_; }
  /// Whether all up to `position` would arrive even if this process ended now.
  bool departed(uint64_t position) {
    return position <= departed_ || (position <= written() && position <= departedPosition());
  }
  bool allDeparted() { return departed(position_); }
  uint64_t departedPosition();
  /// Has `delivering` hold until the peer's host has all that has departed so far, which covers
  /// every call that has finished.
  void awaitDelivery(Deadline deadline);
  bool delivering(Clock::time_point now);
  /// Nothing is waited for any more, unless the peer is heard from again.
  void presumeDown() { presumedDown_ = true; }
  void presumeUp() { presumedDown_ = false; }
  bool awaitsDelivery() const { return deliveryEnd_ != 0; }

  /// These wake the outbox when it is worth trying again.
  void awaitRoom(Hook<Outbox>& outbox);
  void awaitCredit(Hook<Outbox>& outbox) { awaitingCredit_.pushBack(outbox); }
  /// The same for one that has not asked for a grant, which the next sweep wakes in any case.
  void defer(Hook<Outbox>& outbox);
  void awaitDeparture(Hook<Outbox>& outbox);
  void wakeSenders(bool many);
  bool busy() const {
    return !backlog_.empty() || !awaitingRoom_.empty() || !awaitingDeparture_.empty();
  }

 private:
  size_t write(ByteSpan head, ByteSpan body, uint64_t bodyId);
  void keep(ByteSpan head, ByteSpan body, size_t skip);
  uint64_t written() const { return position_ - std::min(position_, backlog_.size()); }
  bool joinsBatch(const FrameHeader& header) const;
  void enqueue(FrameHeader& header, const char* payload);

  Peer& peer_;
  // Control frames, a batch of small ones, and the rest of a frame that was cut short.
  ByteQueue backlog_;
  uint64_t position_ = 0;
  uint64_t departed_ = 0;  // As last seen.
  bool failed_ = false;
  bool presumedDown_ = false;
  uint64_t deliveryEnd_ = 0;
  Deadline deliverBy_{};
  List<Outbox> awaitingRoom_;
  List<Outbox> awaitingCredit_;
  List<Outbox> deferred_;
  List<Outbox> awaitingDeparture_;
};

}  // namespace regloo
