#pragma once

#include <list>
#include <optional>
#include <span>
#include <vector>

#include "engine/base/index.h"
#include "engine/net/member.h"
#include "engine/net/rma/fetcher.h"

namespace regloo {

/// Thrown when a message is not as long as this rank's schedule says.
struct WrongLength : std::exception {
  WrongLength(int rank, ptrdiff_t excess, bool whole) : rank(rank), excess(excess), whole(whole) {}
  int rank;
  ptrdiff_t excess;  ///< In bytes; negative if it is too short.
  bool whole;        ///< If not, still more is to come.
};

/// The most local work that an operation does before others get their turn.
inline size_t sliceBytes() {
  constexpr size_t kAlone = size_t{256} << 10;
  const size_t threads = Workers::width();
  return threads == 1 ? kAlone : 2 * kAlone * threads;
}

/// The receiving end of one stream. Its data is buffered, still in the link, in the sender's heap,
/// or already at its destination. When it has nothing to give, it arranges to wake its owner once
/// it has.
class Inbox {
 public:
  /// The next run of bytes in the stream. It may not all have arrived.
  struct Front {
    size_t size;
    bool endsMessage;
  };

  explicit Inbox(NetState& net) : net_(net) {}
  ~Inbox() { close(); }

  /// Stands for the stream from `source`, which has yet to begin.
  void expect(Member& source) { source_ = &source; }
  /// Stands for the stream that this frame opens.
  void open(Member& source, const FrameHeader& first);
  /// Drops the stream and all that it holds. The inbox can be used again.
  void close();
  void setOwner(Task& owner, CallBuffers* buffers = nullptr);

  bool owned() const { return owner_ != nullptr; }
  bool opened() const { return opened_; }
  Member& source() const { return *source_; }
  const FrameHeader& first() const { return first_; }
  Index<StreamName, Inbox>::Entry entry{this};  ///< It leaves the index when the stream closes.

  // For the owner.

  /// Throws RankGone if nothing more can come.
  std::optional<Front> front();
  /// Its size. Throws WrongLength unless that suits a message of which `left` bytes remain.
  std::optional<size_t> checkedFront(size_t left);
  // These follow a `front` that gave something, and stay within it.
  ByteSpan peek();
  void consume(size_t size);
  /// Copies and consumes up to `size` bytes, or up to `room` if the sender does the copying.
  /// Nothing means that none has arrived, and the destination must then stay as it is.
  std::optional<size_t> read(char* destination, size_t size, size_t room);
  // Loans of GPU memory.
  /// The ticket of the next message, if that is one. Reading or peeking declines it.
  const LoanTicket* loan() const;
  void acceptLoan();
  /// The next piece, which must be released. It wakes the owner if there is none and will be more.
  std::optional<Reference> takePiece();
  /// Whether the sender has more to say about the loan that was accepted.
  bool onLoan() const { return borrowed_ && (borrowed_->open || !borrowed_->arrived.empty()); }
  void releasePiece(uint64_t lease);

  /// Whether the front is on offer or has been placed, so that `read` copies nothing.
  bool isDirect() const { return !placed_.empty() || (buffered_.empty() && offerIsNext()); }
  /// Whether the front lies in the sender's heap, and so is all there however long it is.
  bool isReferred() const { return referred_ && buffered_.empty(); }
  /// The sender's buffers for a SharedAllreduce. Null if the stream has opened without them, and
  /// nothing if it has yet to open.
  std::optional<const Reference*> shared();
  /// Tells the sender that this rank has done its part on those.
  void releaseShared();
  /// Whether a reference has been released since the last time of asking. The owner must not finish
  /// before that has departed, as its rank may then exit.
  bool takeReleased() {
    released_ |= fetcher_ && fetcher_->takeReleased();
    return std::exchange(released_, false);
  }
  /// The sender's heap. Asking again confirms what has been read there. Throws RankGone.
  char* heap() const;
  /// Whether `peek` gives the data where the sender put it. Other links copy it for that.
  bool sharesMemory() const { return peer().sharesMemory(); }
  /// Whether the sender can write to this memory.
  bool admits(gloo::transport::GpuMemory& memory) const {
    return !peer().lost() && peer().link().reaches(memory);
  }
  /// Stops the sender from writing to the destination.
  void letGo();

  // For the peer.

  /// Takes note of each frame's header. Throws if the frame was not paid for.
  void admit(const FrameHeader& header);
  /// Takes an Offer or a Placed. Throws if it is out of turn.
  void onDirect(const FrameHeader& header, const std::string& payload);
  /// Throws if it is out of turn.
  void onReference(const FrameHeader& header, const Reference& reference, const std::string& key);
  /// Keeps a copy of what has been referred to, and releases it. Returns false if that has gone.
  bool bufferReferred();
  /// Keeps a copy of the next bytes of the open frame.
  void buffer(ByteSpan bytes);
  /// Keeps a whole packed frame, to unpack it when its owner comes to it. Throws if it is
  /// malformed.
  void bufferPacked(const FrameHeader& header, std::vector<char> payload);
  /// Some of such a frame has arrived, which keeps the owner from timing out on a slow link.
  void notePartOfFrame();
  bool starved() const { return demand_.isSet(); }
  void wakeIfStarved();

 private:
  struct Buffered {
    std::vector<char> bytes;
    size_t consumed;
    bool granted;
    bool endsFrame;
    bool endsMessage;
    bool repaid = false;  // A packed frame is repaid whole, on being unpacked.
    Packing packing{};    // Until then.
    uint32_t plainSize = 0;

    size_t size() const { return packing ? plainSize : bytes.size(); }
  };

  struct Borrowed {
    std::optional<LoanTicket> ticket;  // Of the offer.
    bool open = false;
    std::list<Reference> arrived;
    std::list<Reference> taken;
  };

  Peer& peer() const { return *source_->peer; }
  void starve();
  void unpackFront(char* destination);
  bool offerIsNext() const { return offer_ && !peer().reader().isOpenFor(*this) && !hasPieces(); }
  bool hasPieces() const { return fetcher_ && !fetcher_->empty(); }
  bool pieceIsNext() const {
    return hasPieces() && (fetcher_->hasBegun() || (placed_.empty() && buffered_.empty() &&
                                                    !peer().reader().isOpenFor(*this)));
  }
  void awaitPiece();
  void answerOffer(char* destination, size_t room);
  void consumeReferred(size_t size);
  void release(std::optional<Reference>& used);
  void consumedFromLink(size_t size);
  void repay(size_t size, bool endsFrame, bool granted);
  void openWindow();
  void grant(size_t size);

  NetState& net_;
  Task* owner_ = nullptr;
  CallBuffers* buffers_ = nullptr;
  Member* source_ = nullptr;
  FrameHeader first_{};
  bool opened_ = false;
  bool partArrived_ = false;
  Demand demand_;
  std::list<Buffered> buffered_;

  std::span<char> placed_;  // Comes before all that is buffered;
  bool placedEndsMessage_ = false;
  std::optional<Front> offer_;  // and this after it.
  std::span<char> target_;      // Where the offer is going, once it has been taken.
  std::unique_ptr<gloo::transport::Region> region_;
  std::unique_ptr<Borrowed> borrowed_;
  std::unique_ptr<Fetcher> fetcher_;
  Hook<Inbox> moveHook_{this};
  std::optional<Reference> referred_;  // What is left of it. It comes after all that is buffered.
  bool referredEndsMessage_ = false;
  std::optional<Reference> shared_;
  bool released_ = false;

  bool asked_ = false;
  size_t window_ = 0;     // From the engine's budget, once the stream has asked and has an owner.
  size_t unspent_ = 0;    // Granted, and not yet seen in a frame.
  size_t regranted_ = 0;  // Consumed, and not yet granted again.
};

}  // namespace regloo
