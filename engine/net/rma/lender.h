#pragma once

#include <list>

#include "engine/net/peer.h"

namespace regloo {

struct Outgoing;

/// Lends a message to its receiver's NIC, several pieces at a time, so that the wire need not wait
/// for an answer. See Fetcher.
class Lender {
 public:
  /// What the stream must tell the receiver.
  struct Offer {
    Reference reference;
    std::string key;
    bool endsMessage;
  };

  Lender(Peer& peer, CallBuffers* buffers) : peer_(peer), buffers_(buffers) {}
  Lender(const Lender&) = delete;
  Lender& operator=(const Lender&) = delete;
  ~Lender() { revoke(); }

  /// Whether the link can read the rest of the message, and that is worth it. Messages of the
  /// user's must be `large`, so that none waits for its receive that need not.
  static bool suits(const Outgoing& message, Peer& peer, CallBuffers* buffers, bool large);

  bool busy() const { return !pieces_.empty(); }
  /// Counts what has been read as sent, and tells if it got on. It leaves the message `staged` once
  /// the rest has been declined.
  bool collect(Outgoing& message);
  /// The next piece of the first `ready` bytes, if one is due.
  std::optional<Offer> lend(Outgoing& message, size_t ready, Outbox& holder);
  /// Returns false if the lease is not one of its own.
  bool onRelease(uint64_t lease, bool used);

  /// Cuts the buffer off from the peer, which reads what it held or else declines.
  void letGo() noexcept;
  void revoke() noexcept;

 private:
  struct Piece {
    uint64_t lease;
    size_t size;
    std::optional<bool> used{};
  };

  Peer& peer_;
  CallBuffers* buffers_;
  std::list<Piece> pieces_;
  size_t lentBytes_ = 0;
  bool declined_ = false;
};

}  // namespace regloo
