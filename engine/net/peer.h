#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/deadline.h"
#include "engine/net/dialling/resumable_link.h"
#include "engine/net/gpu_regions.h"
#include "engine/net/leases.h"
#include "engine/net/net_state.h"
#include "engine/pack/packing_policy.h"
#include "engine/wire/frame.h"
#include "engine/wire/record.h"
#include "os/proof.h"

namespace regloo {

class Inbox;
class Outbox;

/// Where a Peer delivers the frames that it reads. Throwing ends the connection.
class Router {
 public:
  /// The inbox for a data frame's payload or a reference, or null to discard it.
  virtual Inbox* route(Peer& peer, const FrameHeader& header) = 0;
  virtual void control(Peer& peer, const FrameHeader& header, const std::string& payload) = 0;

 protected:
  ~Router() = default;
};

/// Copying a frame of up to this size costs less than the system call that it saves.
constexpr size_t kMostBatchedBytes = size_t{32} << 10;

/// Why there is no link to a peer. Of several findings, the latest in this list counts.
enum class Loss : uint8_t {
  Closed,       ///< It was hung up, reset or refused. That need not mean that the peer has ended.
  Unreachable,  ///< It may be running, beyond a broken network.
  Refused,      ///< It is set up so that the two cannot connect.
};

/// Throws std::bad_alloc for one, which is no fault of the link.
Loss lossOf(const std::exception& error);

/// The connection to another endpoint, which all groups share: frames and credit over one Link.
///
/// A payload stays in the link's memory for its operation to consume there. It is copied out, or
/// buffered, only when somebody needs what lies behind it. Credit and grants bound what can be
/// buffered, so a link can always be drained.
class Peer {
 public:
  Peer(uint64_t id, NetState& net, Router& router);
  ~Peer();

  uint64_t id() const { return id_; }
  bool connected() const { return link_ != nullptr; }
  /// A peer stays lost. A new link to its endpoint gets a new peer.
  bool lost() const { return lost_; }
  const std::string& lossCause() const { return lossCause_; }
  Clock::time_point lostAt() const { return lostAt_; }
  Loss loss() const { return loss_; }
  const std::string& transport() const { return transport_; }
  bool sharesMemory() const { return sharesMemory_; }
  bool allowsCudaIpc() const { return sharesMemory_ && net_.cudaIpc; }
  gloo::transport::Link& link() const { return *link_; }
  /// The credit that our handshake gives the peer.
  size_t offeredCredit() const { return offered_; }

  /// `greeting` goes out ahead of any frame.
  void connect(std::unique_ptr<gloo::transport::Link> link, std::string transport, size_t credit,
               ByteSpan greeting);
  void lose(std::string_view cause, Loss loss) noexcept;

  // A ResumableLink that is broken or doubted leaves its peer suspended. That counts as connected,
  // but moves nothing until the Redialler has settled it.

  /// Null unless it is connected over TCP or TLS.
  ResumableLink* resumable() const { return resumable_; }
  bool suspended() const { return resumable_ && resumable_->state() != ResumableLink::State::Open; }
  bool broken() const { return resumable_ && resumable_->state() == ResumableLink::State::Broken; }
  /// See ResumableLink::review.
  Deadline review(Clock::time_point now);
  void resume(std::unique_ptr<gloo::transport::Link>&& link, ByteSpan greeting,
              const Tally& theirs);
  void giveUp(bool answered) noexcept;
  /// Whether any call waits for it, or a context that is closing.
  bool wanted() const { return demand_ > 0 || sending() || deliveryEnd_ != 0; }
  /// Whether it has answered a call since its link broke.
  bool answeredSince() const { return answeredSince_; }
  /// Where to dial it again, once a group has reached for it.
  std::unique_ptr<Endpoint> endpoint;

  /// The number of group members that refer to this peer.
  int users = 0;
  /// A failed write from a GPU costs the peer a slot for good, so there is no second try.
  bool gpuWriteFailed = false;
  /// The start-up key that let it in, if one did.
  std::optional<Nonce> admittedBy;

  // Sending.

  size_t credit() const { return credit_; }
  void spend(size_t cost) { credit_ -= cost; }
  /// Sends a whole frame, or nothing if the link has no room. Afterwards `payload` is not needed.
  bool trySend(FrameHeader& header, const char* payload, uint64_t bodyId);
  /// Sends a frame now, or a copy of it as soon as the link has room.
  void send(FrameHeader& header, const char* payload, uint64_t bodyId);
  void sendControl(FrameHeader header, const std::string& payload = {});
  PackingPolicy& packing() { return packing_; }
  /// The position in the outgoing bytes just after the latest frame.
  uint64_t position() const { return position_; }
  /// Whether all up to `position` would arrive even if this process ended now.
  bool departed(uint64_t position) {
    return position <= departed_ || (position <= written() && position <= departedPosition());
  }
  uint64_t departedPosition();
  /// Has `delivering` hold until the peer's host has all that has departed so far, which covers
  /// every call that has finished.
  void awaitDelivery(Deadline deadline);
  bool delivering(Clock::time_point now);
  /// Nothing is waited for any more, unless the peer is heard from again.
  void presumeDown() { presumedDown_ = true; }
  /// Sends a frame that says nothing, which shows whether the link has been reset.
  void probe() { sendControl({FrameKind::Credit, 0, Space::Message, {}, 0, 0, 0, 0, 0, 0, 0}); }
  /// These wake the outbox when it is worth trying again.
  void awaitRoom(Hook<Outbox>& outbox);
  void awaitCredit(Hook<Outbox>& outbox) { awaitingCredit_.pushBack(outbox); }
  /// The same for one that has not asked for a grant, which the next sweep wakes in any case.
  void defer(Hook<Outbox>& outbox) {
    deferred_.pushBack(outbox);
    net_.moved = true;
  }
  bool batching() const { return net_.batching; }
  AlignedBuffer& packingRoom() const { return net_.packed; }
  void awaitDeparture(Hook<Outbox>& outbox);
  /// Wakes the inbox when a move may have got further.
  void awaitMove(Hook<Inbox>& inbox) { awaitingMoves_.pushBack(inbox); }
  bool sending() const {
    return !backlog_.empty() || !awaitingRoom_.empty() || !awaitingDeparture_.empty() ||
           !awaitingMoves_.empty();
  }
  /// Returns whether the link has taken all that was kept for it.
  bool writeBacklog();

  // References to the two processes' heaps.

  Leases& leases() { return leases_; }
  void notePieceRead() { piecesRead_++; }
  bool hasProvenReads() const { return piecesRead_ >= kCheckedPieces; }
  RmaMemory& rmaMemory() const { return net_.rmaMemory; }
  GpuRegions& gpuRegions() { return gpuRegions_; }
  gloo::transport::Link::Heap heap() {
    return link_ ? link_->peerHeap() : gloo::transport::Link::Heap{};
  }
  void releaseReference(const Reference& reference, bool used);

  // Receiving: the payload of the open frame, for the inbox that it was routed to.

  /// A packed payload is no use in parts, so the peer collects it, and then hands it over.
  bool isOpenFor(const Inbox& inbox) const { return reader_ == &inbox && !header_.packing; }
  const FrameHeader& header() const { return header_; }
  size_t payloadLeft() const { return payloadLeft_; }
  ByteSpan peek();
  void release(size_t size);
  size_t receive(char* destination, size_t size);
  /// Discards the rest of the open frame if it is for this inbox.
  void forget(const Inbox& inbox);
  /// Returns credit for data that is no longer held.
  void repay(size_t cost);

  // Receiving without an inbox, for InlineExecutor.

  enum class Arrival : uint8_t { Pending, Whole, Other };
  /// Tells whether the next frame is `expected`, credit aside, and all in one piece at `payload`.
  Arrival expectWhole(const FrameHeader& expected, const char*& payload);
  /// The same for a message, which may have any serial number, and be shorter.
  Arrival expectMessage(const FrameHeader& longest, const char*& payload);
  void takeWhole();

  // Progress.

  void watch() { net_.watched.pushBack(watchHook_); }
  /// Reads headers while anybody needs this peer, and wakes the operations that can go on.
  void beginPass(bool drain);
  /// Buffers a payload that its operation did not take, if it is in the way, and flushes.
  void endPass(bool drain);
  /// Ends a batch of work on the link, and stops watching it if nothing more is awaited.
  void flush();

 private:
  friend class Demand;

  template <typename Action>
  auto onLink(Action action) -> decltype(action());
  void onBreak(const std::exception& error);
  void keep(ByteSpan head, ByteSpan body, size_t skip);
  size_t write(ByteSpan head, ByteSpan body, uint64_t bodyId);
  uint64_t written() const {
    return position_ - std::min(position_, backlog_.size() - backlogSent_);
  }
  bool joinsBatch(const FrameHeader& header) const;
  void enqueue(FrameHeader& header, const char* payload);
  void wakeSenders(bool many);
  bool needed(bool drain) const { return drain || behind_ || demand_ > 0 || unwritable_; }
  bool readHeader();
  template <typename Suits>
  Arrival expect(size_t likelyLength, Suits suits, const char*& payload);
  void charge(size_t size);
  void openFrame();
  bool readWhole(std::span<char> payload);
  void takeControl();
  bool readPacked();
  void takeReference();
  void noteWait();
  bool setAside();
  void advance(size_t size);

  uint64_t id_;
  NetState& net_;
  Router& router_;
  Hook<Peer> watchHook_{this};
  Leases leases_;  // They outlast the link.
  size_t piecesRead_ = 0;
  GpuRegions gpuRegions_;
  std::unique_ptr<gloo::transport::Link> link_;
  std::string transport_;
  bool sharesMemory_ = false;
  bool lost_ = false;
  std::string lossCause_;
  Clock::time_point lostAt_;
  Loss loss_ = Loss::Closed;
  ResumableLink* resumable_ = nullptr;  // The same as `link_`.
  Hook<Peer> suspensionHook_{this};
  Hook<Peer> keepingHook_{this};
  bool answeredSince_ = false;

  size_t credit_ = 0;  // What we may send unasked.
  size_t offered_;     // What the peer may, at most;
  size_t used_ = 0;    // how much of that it has not had back;
  size_t owed_ = 0;    // and how much of that it can have back.

  // Control frames, a batch of small ones, and the rest of a frame that was cut short.
  std::vector<char> backlog_;
  size_t backlogSent_ = 0;
  uint64_t position_ = 0;
  uint64_t departed_ = 0;  // As last seen.
  bool unwritable_ = false;
  uint64_t deliveryEnd_ = 0;
  Deadline deliverBy_{};
  bool presumedDown_ = false;
  List<Outbox> awaitingRoom_;
  List<Outbox> awaitingCredit_;
  List<Outbox> deferred_;
  List<Outbox> awaitingDeparture_;
  List<Inbox> awaitingMoves_;
  PackingPolicy packing_;

  int demand_ = 0;
  bool behind_ = false;  // A pass that was to empty the link has left frames in it.
  FrameHeader header_{};
  size_t headerBytes_ = 0;
  bool open_ = false;  // The header has been acted on.
  size_t payloadLeft_ = 0;
  Inbox* reader_ = nullptr;
  bool consumed_ = false;  // In this pass.
  std::string controlPayload_;
  std::vector<char> packedPayload_;
  bool measuresPace_ = false;
  bool paceChanged_ = false;
  PaceMeter paceMeter_;
};

/// While it is set, the engine reads from a peer. Other peers are left alone until it sweeps.
class Demand {
 public:
  Demand() = default;
  Demand(const Demand&) = delete;
  Demand& operator=(const Demand&) = delete;
  ~Demand() { clear(); }

  bool isSet() const { return peer_ != nullptr; }

  void set(Peer& peer) {
    if (peer_ == nullptr) {
      peer_ = &peer;
      peer.demand_++;
      peer.watch();
    }
  }

  void clear() {
    if (peer_ != nullptr) {
      peer_->demand_--;
      peer_ = nullptr;
    }
  }

 private:
  Peer* peer_ = nullptr;
};

}  // namespace regloo
