#pragma once

#include <span>
#include <vector>

#include "engine/exec/gpu.h"
#include "engine/ops/operation.h"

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

  gloo::DataType type = gloo::DataType::Opaque;
  // For a send.
  size_t remoteOffset = 0;  ///< In `Space::Write`: where it lands in the receiver's buffer.
  bool confirmed = false;   ///< It finishes only when the receiver has it all.
};

class Send final : public Operation {
 public:
  Send(const OperationContext& context, const Message& message, int rank, uint32_t serial);
  ~Send() override;

  /// For a message that has been sent already, but has yet to leave the process.
  void skipToDeparture();
  Outbox& outbox() { return outbox_; }

  bool lingering() const override {
    return !message_.confirmed || (abandoned() && !outgoing_.finished);
  }

  bool advance() override;
  bool abandon() override;
  uint64_t departures() override { return outbox_.departures(); }
  void releaseBuffers() noexcept override {
    outbox_.revoke();
    buffers_.clear();
  }
  std::string describe() const override;
  std::vector<int> awaited() const override { return {outbox_.destination().rank}; }
  int firstAwaited() const override { return outbox_.destination().rank; }
  Outcome success() const override { return {nullptr, outbox_.destination().rank, message_.size}; }

 private:
  void sendPiece();
  bool sendFromGpu();

  Message message_;
  Hook<Task> writeHook_{this};
  Outgoing outgoing_;
  CallBuffers buffers_;
  Outbox outbox_{*this, &buffers_};
  std::vector<char> copy_;  // What remained to be sent when it was abandoned.
};

/// Takes one message from any of several ranks.
class Receive final : public Operation {
 public:
  Receive(const OperationContext& context, const Message& message, std::span<const int> ranks);

  const Message& message() const { return message_; }
  /// Until it has a stream: the rank that it waits for, if that is only one.
  std::optional<int> soleSource() const;
  bool accepts(int rank) const;
  std::vector<int> sources() const;
  void adopt(std::unique_ptr<Inbox> stream);

  uint64_t posting = 0;  ///< Its place in the order of posting.

  bool advance() override;
  bool abandon() override;
  void releaseBuffers() noexcept override;
  std::string describe() const override;
  std::vector<int> awaited() const override;
  int firstAwaited() const override {
    return inbox_ ? inbox_->source().rank : soleSource().value_or(-1);
  }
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
  bool acceptsOwn_;
  std::vector<Candidate> candidates_;  // Until one of them has sent.
  CallBuffers buffers_;
  std::unique_ptr<Inbox> inbox_;
  Outbox reply_{*this};
  size_t received_ = 0;
  bool complete_ = false;
  bool discarding_ = false;
};

}  // namespace regloo
