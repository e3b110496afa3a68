#pragma once

#include <span>
#include <vector>

#include "engine/operation.h"

namespace regloo {

/// What a send and a receive have in common. Messages match by rank, space and tag, in the order
/// in which they were posted.
struct Message {
  Space space = Space::Message;
  uint64_t tag = 0;
  char* data = nullptr;
  size_t size = 0;
  std::chrono::milliseconds timeout = gloo::kNoTimeout;

  // For a send.
  size_t remoteOffset = 0;  ///< In `Space::Write`: where it lands in the receiver's buffer.
  bool confirmed = false;   ///< It finishes only when the receiver has it all.
};

class Send final : public Operation {
 public:
  Send(Group& group, Agenda& agenda, const Message& message, int rank, uint32_t serial);

  bool confirmed() const { return message_.confirmed; }

  bool advance() override;
  Outbox* outboxFor(const FrameHeader& header) override {
    return outbox_.answers(header) ? &outbox_ : nullptr;
  }
  bool abandon() override;
  std::string describe() const override;
  std::vector<int> awaited() const override { return {outbox_.destination().rank}; }
  Outcome success() const override { return {nullptr, outbox_.destination().rank, message_.size}; }

 private:
  Message message_;
  Outgoing outgoing_;
  Outbox outbox_{*this};
  std::vector<char> copy_;  // What remained to be sent when it was abandoned.
};

/// Takes one message from any of several ranks.
class Receive final : public Operation {
 public:
  Receive(Group& group, Agenda& agenda, const Message& message, std::span<const int> ranks);

  const Message& message() const { return message_; }

  bool advance() override;
  bool adopt(std::unique_ptr<Inbox>& stream) override;
  Inbox* inboxFor(const FrameHeader& header) override {
    return inbox_ && inbox_->continues(header) ? inbox_.get() : nullptr;
  }
  bool abandon() override;
  std::string describe() const override;
  std::vector<int> awaited() const override;
  Outcome success() const override { return {nullptr, inbox_->source().rank, received_}; }

 private:
  struct Candidate {
    Member* member = nullptr;
    Demand demand;
  };

  void awaitCandidates();
  bool receivePiece();
  [[noreturn]] void reportOverflow(const std::string& what) const;

  Message message_;
  std::vector<Candidate> candidates_;  // Until one of them has sent.
  std::unique_ptr<Inbox> inbox_;
  Outbox reply_{*this};
  size_t received_ = 0;
  bool complete_ = false;
  bool discarding_ = false;
};

}  // namespace regloo
