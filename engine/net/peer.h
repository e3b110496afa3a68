#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/deadline.h"
#include "engine/net/credit.h"
#include "engine/net/dialling/resumable_link.h"
#include "engine/net/frame_reader.h"
#include "engine/net/frame_writer.h"
#include "engine/net/gpu_regions.h"
#include "engine/net/leases.h"
#include "engine/net/net_state.h"
#include "engine/pack/packing_policy.h"
#include "engine/wire/frame.h"
#include "engine/wire/record.h"
#include "os/proof.h"

namespace regloo {

/// Where a Peer delivers the frames that it reads. Throwing ends the connection.
class Router {
 public:
  /// The inbox for a data frame's payload or a reference, or null to discard it.
  virtual Inbox* route(Peer& peer, const FrameHeader& header) = 0;
  virtual void control(Peer& peer, const FrameHeader& header, const std::string& payload) = 0;

 protected:
  ~Router() = default;
};

/// Why there is no link to a peer. Of several findings, the latest in this list counts.
enum class Loss : uint8_t {
  Closed,       ///< It was hung up, reset or refused. That need not mean that the peer has ended.
  Unreachable,  ///< It may be running, beyond a broken network.
  Refused,      ///< It is set up so that the two cannot connect.
};

/// Throws std::bad_alloc for one, which is no fault of the link.
Loss lossOf(const std::exception& error);

/// The connection to another endpoint, which all groups share: frames and credit over one Link.
class Peer {
 public:
  Peer(uint64_t id, NetState& net, Router& router);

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
  NetState& net() const { return net_; }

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
  bool keepsBytes() const { return resumable_ && resumable_->keepsBytes(); }
  /// See ResumableLink::review.
  Deadline review(Clock::time_point now);
  void resume(std::unique_ptr<gloo::transport::Link>&& link, ByteSpan greeting,
              const Tally& theirs);
  void giveUp(bool answered) noexcept;
  /// Whether any call waits for it, or a context that is closing.
  bool wanted() const { return demand_ > 0 || sending() || writer_.awaitsDelivery(); }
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

  // Frames.

  FrameWriter& writer() { return writer_; }
  FrameReader& reader() { return reader_; }
  Credit& credit() { return credit_; }
  PackingPolicy& packing() { return packing_; }
  void sendControl(FrameHeader header, const std::string& payload = {});
  /// Sends a frame that says nothing, which shows whether the link has been reset.
  void probe() { sendControl({FrameKind::Credit, 0, Space::Message, {}, 0, 0, 0, 0, 0, 0, 0}); }
  /// Returns credit for data that is no longer held.
  void repay(size_t cost);
  /// Wakes the inbox when a move may have got further.
  void awaitMove(Hook<Inbox>& inbox) { awaitingMoves_.pushBack(inbox); }
  bool sending() const { return writer_.busy() || !awaitingMoves_.empty(); }

  // References to the two processes' heaps.

  Leases& leases() { return leases_; }
  void notePieceRead() { piecesRead_++; }
  bool hasProvenReads() const { return piecesRead_ >= kCheckedPieces; }
  GpuRegions& gpuRegions() { return gpuRegions_; }
  gloo::transport::Link::Heap heap() {
    return link_ ? link_->peerHeap() : gloo::transport::Link::Heap{};
  }
  void releaseReference(const Reference& reference, bool used);

  // Progress.

  void watch() { net_.watched.pushBack(watchHook_); }
  /// The number of operations that wait for its frames.
  int demand() const { return demand_; }
  /// Reads what is needed, and wakes the operations that can go on.
  void beginPass(bool drain);
  /// Buffers what they did not take, and flushes.
  void endPass(bool drain);
  /// Ends a batch of work on the link, and stops watching it if nothing more is awaited.
  void flush();

 private:
  friend class Demand;
  friend class FrameReader;
  friend class FrameWriter;

  /// Runs something that reads from the link. If the link has broken, the result is "nothing".
  template <typename Action>
  auto onLink(Action action) -> decltype(action()) {
    try {
      return action();
    } catch (const std::exception& error) {
      net_.oom.critical([&] { onBreak(error); });
      return decltype(action())();
    }
  }
  void onBreak(const std::exception& error);
  void noteWritten(size_t size) {
    net_.moved |= size > 0;
    if (keepsBytes()) {
      net_.keeping.pushBack(keepingHook_);
    }
  }
  void noteFailedWrite(const std::exception& error);
  Inbox* route(const FrameHeader& header) { return router_.route(*this, header); }
  void takeControl(const FrameHeader& header, const std::string& payload);
  void takeReference(const FrameHeader& header, const std::string& payload);

  uint64_t id_;
  NetState& net_;
  Router& router_;
  Leases leases_;  // They outlast the link.
  size_t piecesRead_ = 0;
  GpuRegions gpuRegions_;
  std::string transport_;
  std::string lossCause_;
  Clock::time_point lostAt_;
  Loss loss_ = Loss::Closed;
  bool answeredSince_ = false;
  Hook<Peer> suspensionHook_{this};
  Hook<Peer> keepingHook_{this};

  // What every small call touches lies together.
  std::unique_ptr<gloo::transport::Link> link_;
  ResumableLink* resumable_ = nullptr;  // The same as `link_`.
  Hook<Peer> watchHook_{this};
  bool sharesMemory_ = false;
  bool lost_ = false;
  int demand_ = 0;
  Credit credit_;
  FrameWriter writer_{*this};
  List<Inbox> awaitingMoves_;
  FrameReader reader_{*this};
  PackingPolicy packing_;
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
