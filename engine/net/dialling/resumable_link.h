#pragma once

#include <memory>
#include <string>

#include "common/deadline.h"
#include "engine/wire/frame.h"
#include "gloo/transport/link.h"
#include "transport/byte_queue.h"

namespace regloo {

/// How far one end of a link has got, in bytes since the first handshake.
struct Tally {
  uint64_t resumptions;
  int64_t received;
  int64_t keptFrom;  ///< It can send all from here on again.
};

/// A link that can carry on over a new connection, if neither end has lost a byte for good.
///
/// That an idle connection has broken often shows only when it is next written to. So what is sent
/// after a pause is kept, until the other host acknowledges any of it. A busy link keeps nothing.
class ResumableLink final : public gloo::transport::Link {
 public:
  /// Only an open link moves anything. A doubted one has long had no acknowledgement since its
  /// pause: its connection may have been dropped without a word, or the whole network may be down.
  enum class State : uint8_t { Open, Doubted, Broken };

  /// The first `greetingBytes` that it sends belong to the handshake.
  ResumableLink(std::unique_ptr<Link> connection, size_t greetingBytes);

  State state() const { return state_; }
  bool keepsBytes() const { return !kept_.empty(); }
  void noteBreak() { state_ = State::Broken; }
  /// Drops what has been acknowledged, or begins to doubt. Returns when to call it again.
  Deadline review(Clock::time_point now);
  /// Goes back to a doubted connection, if it has not been replaced.
  void endDoubt() { state_ = State::Open; }

  Tally tally() const;
  bool canResume(const Tally& theirs) const;
  /// Sends `greeting`, and then what the other end lacks. Returns the old connection. If it
  /// throws, the new one stays with the caller, as a thread may be asleep on it.
  std::unique_ptr<Link> resume(std::unique_ptr<Link>&& connection, ByteSpan greeting,
                               const Tally& theirs);

  size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId) override;
  ByteSpan peek(size_t wanted) override;
  void release(size_t size) override;
  size_t receive(char* destination, size_t size) override;
  void flush() override;
  size_t unsent() override { return withResends(&Link::unsent); }
  size_t unacknowledged() override { return withResends(&Link::unacknowledged); }
  std::string trouble() override;
  pollfd arm(bool sending) override;
  void disarm(bool signalled) override;
  size_t pieceBytes() const override { return connection_->pieceBytes(); }
  std::string channelBinding() override { return connection_->channelBinding(); }

 private:
  bool open() const { return state_ == State::Open; }
  int64_t keptFrom() const { return sent_ - static_cast<int64_t>(kept_.size()); }
  int64_t acknowledged() { return sent_ - static_cast<int64_t>(unacknowledged()); }
  void notePause(Clock::time_point now);
  void dropUpTo(int64_t position);
  void dropAll();
  void dropIfAcknowledged();
  void keep(ByteSpan head, ByteSpan body, size_t taken);
  bool resend();
  size_t withResends(size_t (Link::*inConnection)());

  std::unique_ptr<Link> connection_;
  Link* armed_ = nullptr;  // The connection may be replaced while a thread sleeps on it.
  State state_ = State::Open;
  uint64_t resumptions_ = 0;
  int64_t sent_;
  int64_t received_ = 0;

  Clock::time_point lastSend_ = Clock::now();
  int64_t pausedAt_ = 0;
  ByteQueue kept_;  // The latest bytes sent.
  ByteQueue toResend_;

  int64_t lastAcknowledged_ = 0;
  Clock::duration patience_{};
  Deadline doubtAt_ = kNever;
  std::string formerTrouble_;
};

}  // namespace regloo
