#pragma once

#include <map>

#include "engine/exec/gpu/resources.h"
#include "engine/net/outbox.h"

// Loans: the GPU of a receiver on this host reads a message. Memory of the library's is lent where
// it lies, and any other through copies in the pool.
namespace regloo::gpu {

/// The data of one step. Its destinations share the copies that they need at the same time.
class Lending {
 public:
  class Piece;

  Lending(Resources& resources, const char* data, size_t bytes)
      : data(data), bytes(bytes), resources_(resources) {}

  /// The copy that begins at this position. Null if the pool has no room now.
  std::shared_ptr<Piece> pieceAt(size_t position);
  /// Whether a copy is still being made or read.
  bool hasPieces();

  const char* const data;
  const size_t bytes;
  /// It is about to be, by a step that may be waiting for the receiver's.
  bool overwritten = false;
  size_t sendingSteps = 1;  ///< Of its round, which share the pool.

 private:
  Resources& resources_;
  std::map<size_t, std::weak_ptr<Piece>> pieces_;
};

/// One message's loan to one rank.
class Loan {
 public:
  enum class State : uint8_t { Waiting, Busy, Finished, Refused };

  Loan(Resources& resources, Lending& lending) : resources_(resources), lending_(lending) {}

  /// For an outbox that is reachable, and data that is all there. Sets `moved` if it gets on.
  State advance(Outbox& outbox, bool& moved);
  bool begun() const { return stage_ != Stage::New; }
  /// The leading bytes that it has dealt with.
  size_t lent() const { return lent_; }

 private:
  enum class Stage : uint8_t { New, Offered, Copying, InPlace };

  bool choose(Outbox& outbox);
  State lendCopies(Outbox& outbox, bool& moved);

  Resources& resources_;
  Lending& lending_;
  Stage stage_ = Stage::New;
  std::shared_ptr<const cuda::Region> region_;
  bool inPlace_ = false;
  std::list<std::shared_ptr<Lending::Piece>> copying_;
  size_t copied_ = 0;
  size_t lent_ = 0;
};

}  // namespace regloo::gpu
