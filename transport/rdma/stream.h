#pragma once

#include <array>
#include <deque>
#include <optional>

#include "transport/rdma/window.h"
#include "transport/rdma/wire_set.h"

namespace regloo::rdma {

using gloo::transport::ByteSpan;

/// Makes an ordered stream of bytes out of packets, which may arrive in any order and on any rail.
/// A window bounds what the receiver may have to hold.
class Stream {
 public:
  struct Terms {
    uint64_t token;
    uint64_t remoteToken;
    size_t packetBytes;
  };

  Stream(CompletionPoller& poller, const WireSet& wires, const Terms& terms);

  size_t payloadBytes() const { return terms_.packetBytes - sizeof(PacketHeader); }
  /// What one batch of packets would take now.
  size_t batchBytes() const;
  bool hasCarriedData() const { return spent_ > 0 || arrived_ > 0; }

  // These throw if a wire does.

  size_t send(ByteSpan head, ByteSpan body);
  /// A large one spans several of the network's own packets. Returns false if it has no room.
  bool sendProbe(size_t rail, Pool::Size size);
  /// Tells the peer how much has been read, if that is overdue.
  void returnCredit();

  size_t unsent() const;
  bool inFlight() const { return !flights_.empty(); }
  /// The number of data packets before the first that may still be lost.
  uint32_t departedPackets() const;
  /// Whether the last attempt to send was refused for a reason that no event will end.
  bool stalled() const { return stalled_; }
  void onSent(size_t rail, Slot slot);
  /// For a rail that has been dropped, with at most its probe under way.
  void forget(size_t rail);

  /// Throws if the packet breaks the protocol.
  void onPacket(const PacketHeader& header, Payload payload);
  ByteSpan front() const;
  void release(size_t size);
  uint32_t readPackets() const { return nextRead_; }

 private:
  struct Flight {
    size_t rail;
    Slot slot;
    size_t dataBytes;
    bool landed;
  };

  std::optional<Slot> takeSlot(size_t rail, Pool::Size size);
  bool hasCreditFor(size_t bytes) const { return spent_ + window_.costOf(bytes) <= allowed_; }
  size_t sendBatch(ByteSpan& head, ByteSpan& body);
  void renewWindow();
  bool launch(size_t rail, Slot slot, PacketHeader::Kind kind, uint32_t sequence, size_t bytes,
              bool more = false);

  CompletionPoller& poller_;
  const WireSet& wires_;
  Terms terms_;
  Window window_;

  std::vector<Flight> flights_;              // From the oldest that has not landed.
  std::vector<std::array<size_t, 2>> held_;  // Slots, by rail and size.
  size_t nextRail_ = 0;
  uint32_t nextSequence_ = 0;
  uint64_t spent_ = 0;
  uint64_t allowed_ = window_.limit();
  bool stalled_ = false;

  std::deque<std::optional<Payload>> arrivals_;  // From `nextRead_` on, with gaps.
  uint32_t nextRead_ = 0;
  size_t offset_ = 0;
  uint64_t arrived_ = 0;
  uint64_t reported_ = window_.limit();
};

}  // namespace regloo::rdma
