#pragma once

#include "engine/net/member.h"
#include "engine/net/rma/lender.h"

namespace regloo {

/// One message on its way out.
struct Outgoing {
  const char* data = nullptr;
  size_t size = 0;
  size_t sent = 0;
  uint64_t bodyId = 0;  ///< That of its first byte, if several peers get the same message.
  bool finished = false;
  bool staged = false;        ///< The rest goes in frames, however large it is.
  bool overwritten = false;   ///< It will be as soon as it counts as sent, so it must be copied.
  size_t origin = 0;          ///< The byte that `data` points to, if only a part is in memory.
  Packing packing{};          ///< What it may be sent as, or must be if that is lossy.
  float* residual = nullptr;  ///< See `Codec`.

  const char* next() const { return data + (sent - origin); }
};

/// The sending end of one stream. It pays for frames with the peer's credit, and asks for a grant
/// when that will not do. When it cannot go on, it arranges to wake its owner once it can.
class Outbox {
 public:
  /// Without `buffers`, a NIC reads only from the heap.
  explicit Outbox(Task& owner, CallBuffers* buffers = nullptr) : owner_(owner), buffers_(buffers) {}
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox() { revoke(); }

  /// `word` and `flags` go into the first frame.
  void open(Member& destination, const Key& key, uint64_t word, uint8_t flags = 0);
  void close();

  Member& destination() const { return *destination_; }
  bool started() const { return (flags_ & kFirst) == 0; }
  bool waiting() const { return hook_.linked() || demand_.isSet(); }
  StreamName name() const { return {key_, destination_->rank}; }

  /// Whether there is a link, and no wait for room or credit on it. Throws RankGone as `send` does.
  bool reachable();
  /// Sends at most one piece from the first `ready` bytes of the message, and tells if it got on.
  /// Throws RankGone if the destination can no longer receive.
  bool send(Outgoing& message, size_t ready);
  /// Opens the stream now with an empty frame, which fixes its place in the order of matching.
  void announce();
  void sendAck();
  /// Whether the destination has acknowledged the message. Throws RankGone if it never will.
  bool acknowledged();
  /// Makes `departed` cover all that has been sent to the peer so far, by any means.
  void coverEarlierFrames() { end_ = peer().writer().position(); }
  /// Whether everything sent has left this process.
  bool departed();
  /// The peer's position that has to depart for that.
  uint64_t end() const { return end_; }
  /// Changes as the link takes its data away. 0 unless it waits for that.
  uint64_t departures();

  /// Whether the destination can be referred to this process's heap.
  bool sharesHeap() const { return peer().connected() && peer().link().sharesHeap(); }
  /// Opens the stream with the buffers for a SharedAllreduce.
  void share(heap::Span input, heap::Span output);
  /// For when those are not going to be used after all.
  void withdraw() { peer().leases().withdraw(std::exchange(lease_, 0)); }
  /// Whether the destination has used the latest reference. Throws RankGone if it never will.
  bool released();
  void onRelease(uint64_t lease, bool used);
  /// Keeps the destination from reaching this call's buffers.
  void revoke() noexcept;

  // Loans of GPU memory, to a destination that is reachable.
  /// Null unless it may be shown this process's regions.
  Peer* borrower() const { return peer().allowsCudaIpc() ? &peer() : nullptr; }
  /// Offers the message. Once there is an answer, it tells whether that is yes.
  std::optional<bool> offerLoan(const LoanTicket& ticket, size_t size);
  /// Sends the next piece.
  void lendCopy(std::shared_ptr<const GpuCopy> copy, size_t offset, size_t size, bool last);
  /// Sends the whole message, which is read until it is `released`.
  void lendInPlace(size_t offset, size_t size);
  /// Confirms a loan in place by its size. With 0, the rest of the message will be sent otherwise.
  void endLoan(size_t size);
  /// Has the engine look for releases. Throws RankGone if there will be none.
  void awaitReleases();

  /// Whether the link to the destination, which is reachable, writes from this memory.
  bool writesFrom(gloo::transport::GpuMemory& memory) const {
    return !peer().gpuWriteFailed && peer().link().reaches(memory);
  }
  /// As `send`, from such memory. If it leaves the message `staged`, the rest must come from the
  /// host.
  bool sendFromGpu(Outgoing& message, size_t ready);

  /// Makes the link let go of the message's memory.
  void letGo();
  /// Wakes the owner when a move on the link may have got further.
  void awaitMove() {
    if (!hook_.linked()) {
      peer().writer().awaitRoom(hook_);
    }
  }

  /// Takes a Grant, an Ack, a Target or an Accept.
  void onAnswer(const FrameHeader& header, const std::string& payload);
  size_t creditNeeded() const { return creditNeeded_; }
  void wake();

 private:
  /// A part of a message in GPU memory that has been offered.
  struct Direct {
    size_t size;  // Once there is a key: what the receiver takes.
    std::optional<std::string> key;
    std::unique_ptr<gloo::transport::Move> move;
  };

  enum class Loan : uint8_t { None, Offered, Declined, Accepted };

  Peer& peer() const { return *destination_->peer; }
  FrameHeader dataHeader() const;
  void noteSent(const FrameHeader& header);
  void stopWaiting();
  void offer(size_t size, uint8_t flags, const std::string& ticket = {});
  void refer(heap::Span source, heap::Span result, uint8_t flags);
  void sendReference(const Reference& reference, uint8_t flags, const std::string& key = {});
  bool lendPieces(Outgoing& message, size_t ready);
  bool defers(const Outgoing& message);
  bool sendFrame(Outgoing& message, size_t ready);
  bool write(FrameHeader& header, const Outgoing& message);
  bool referTo(const Outgoing& message, size_t ready);
  bool sendDirectly(Outgoing& message, size_t ready);
  void endDirectly(size_t placed);

  Task& owner_;
  CallBuffers* buffers_;
  Member* destination_ = nullptr;
  Key key_{};
  uint64_t word_ = 0;
  uint8_t flags_ = 0;  // For the next frame.
  bool asked_ = false;
  bool deferred_ = false;
  bool acknowledged_ = false;
  size_t granted_ = 0;
  size_t creditNeeded_ = 0;
  uint64_t end_ = 0;  // The peer's position after our latest frame; 0 once that has departed.
  Hook<Outbox> hook_{this};
  Demand demand_;
  std::unique_ptr<Lender> lender_;
  std::optional<Direct> direct_;
  Loan loan_ = Loan::None;
  uint64_t lease_ = 0;   // Until it is released.
  size_t referred_ = 0;  // Bytes of the message that will then have been sent.
};

}  // namespace regloo
