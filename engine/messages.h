#pragma once

#include <array>
#include <span>
#include <vector>

#include "common/hash.h"
#include "engine/gpu.h"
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
  gloo::DeviceStream stream{};

  // For a send.
  size_t remoteOffset = 0;  ///< In `Space::Write`: where it lands in the receiver's buffer.
  bool confirmed = false;   ///< It finishes only when the receiver has it all.
};

class Send;
class Receive;

/// Finds the send or receive that a frame is for, among thousands, and never allocates. They enter
/// it by themselves, and leave it when they are destroyed.
class MessageIndex {
 public:
  /// Offers a new stream to the receives in the order of their posting.
  bool match(std::unique_ptr<Inbox>& stream);
  Inbox* inboxFor(const FrameHeader& header);
  Outbox* outboxFor(const FrameHeader& header);

 private:
  friend class Send;
  friend class Receive;

  template <typename T>
  struct Table {
    List<T>& operator[](uint64_t key) { return buckets[Hash().add(key).value() % buckets.size()]; }
    std::array<List<T>, 64> buckets;
  };

  Table<Send> sends_;         // By serial number.
  Table<Receive> unmatched_;  // By tag.
  Table<Receive> matched_;    // By their send's serial number.
};

class Send final : public Operation {
 public:
  Send(Group& group, Agenda& agenda, MessageIndex& index, const Message& message, int rank,
       uint32_t serial);
  ~Send() override;

  /// For a message that has been sent already, but has yet to leave the process.
  void skipToDeparture();

  bool lingering() const override {
    return !message_.confirmed || (listener == nullptr && !outgoing_.finished);
  }

  bool advance() override;
  Outbox* outboxFor(const FrameHeader& header) override {
    return outbox_.answers(header) ? &outbox_ : nullptr;
  }
  bool abandon() override;
  uint64_t departures() override { return outbox_.departures(); }
  void leaveGpu() noexcept override { gpu_.reset(); }
  std::string describe() const override;
  std::vector<int> awaited() const override { return {outbox_.destination().rank}; }
  Outcome success() const override { return {nullptr, outbox_.destination().rank, message_.size}; }

 private:
  void sendPiece();
  bool sendFromGpu();

  Message message_;
  List<Send>& bucket_;  // Of the index, which it enters when it is no longer held.
  Hook<Send> indexHook_{this};
  Hook<Send> heldHook_{this};
  Hook<Operation> writeHook_{this};
  Outgoing outgoing_;
  Outbox outbox_{*this};
  std::vector<char> copy_;  // What remained to be sent when it was abandoned.
  std::unique_ptr<GpuMessage> gpu_;
};

/// Takes one message from any of several ranks.
class Receive final : public Operation {
 public:
  Receive(Group& group, Agenda& agenda, MessageIndex& index, const Message& message,
          std::span<const int> ranks);

  const Message& message() const { return message_; }

  bool advance() override;
  bool adopt(std::unique_ptr<Inbox>& stream) override;
  Inbox* inboxFor(const FrameHeader& header) override {
    return inbox_ && inbox_->continues(header) ? inbox_.get() : nullptr;
  }
  bool abandon() override;
  void leaveGpu() noexcept override { gpu_.reset(); }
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
  bool receiveOnGpu(size_t bytes);
  [[noreturn]] void reportOverflow(const std::string& what) const;

  Message message_;
  MessageIndex& index_;
  Hook<Receive> indexHook_{this};
  std::vector<Candidate> candidates_;  // Until one of them has sent.
  std::unique_ptr<Inbox> inbox_;
  Outbox reply_{*this};
  size_t received_ = 0;
  bool complete_ = false;
  bool discarding_ = false;
  std::unique_ptr<GpuMessage> gpu_;
};

}  // namespace regloo
