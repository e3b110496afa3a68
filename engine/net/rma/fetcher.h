#pragma once

#include <list>
#include <optional>

#include "engine/net/peer.h"

namespace regloo {

/// Reads the pieces of one stream that their sender has lent, by RMA: straight to where they
/// belong, or into landings. A piece is released once it has arrived. If one cannot be read, it is
/// declined with all that follow, and they come in frames.
class Fetcher {
 public:
  Fetcher(Peer& peer, NetState& net) : peer_(peer), net_(net) {}
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  ~Fetcher();

  /// Throws if the sender has lent too much.
  void add(const Reference& reference, std::string key, bool endsMessage);
  void noteDataFrame() { declining_ = false; }

  bool empty() const { return pieces_.empty(); }
  /// Whether the first piece comes before anything else that the stream has.
  bool hasBegun() const { return !empty() && pieces_.front().place != nullptr; }
  // Of what is left of the first piece.
  size_t size() const { return pieces_.front().reference.size - pieces_.front().consumed; }
  bool endsMessage() const { return pieces_.front().endsMessage; }

  // These give nothing until the first piece has arrived, or if it has just been declined.
  ByteSpan peek();
  void consume(size_t size);
  /// See `Inbox::read`.
  std::optional<size_t> read(char* destination, size_t size, size_t room, CallBuffers* buffers);

  /// Keeps the NIC from the destination.
  void letGo() { declineTheRest(); }
  /// Whether a piece has been released since the last time of asking.
  bool takeReleased() { return std::exchange(released_, false); }

 private:
  struct Piece {
    Reference reference;
    std::string key;
    bool endsMessage;
    char* place = nullptr;  // Once it is being read.
    RmaMemory::Landing landing{};
    heap::Span shared{};  // What is being written to through its alias.
    std::shared_ptr<Pinnable> allocation{};
    bool unstoppable = false;
    std::unique_ptr<gloo::transport::Move> move{};
    bool arrived = false;
    size_t consumed = 0;
  };

  bool begin(Piece& piece, char* place, CallBuffers* buffers);
  bool beginInLanding(Piece& piece);
  bool awaitFirst();
  void noteArrival(Piece& piece);
  void declineTheRest();

  Peer& peer_;
  NetState& net_;
  std::list<Piece> pieces_;
  bool declining_ = false;
  bool released_ = false;
};

}  // namespace regloo
