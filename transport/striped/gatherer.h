#pragma once

#include <deque>
#include <exception>
#include <vector>

#include "common/aligned_buffer.h"
#include "transport/striped/sockets.h"
#include "transport/striped/spreader.h"

namespace regloo::striped {

/// Reads a stream from its sockets, in the order that the control socket gives.
class Gatherer {
 public:
  /// The spreader learns which sockets the other end has opened.
  Gatherer(Sockets& sockets, Spreader& spreader) : sockets_(sockets), spreader_(spreader) {}

  /// Whether the other end has begun to give directions.
  bool following() const { return following_; }
  /// Looks whether it has. There must be a control socket.
  void hearStart();
  void noteNewControl() { wordBytes_ = 0; }
  /// Whether what comes next may come from this socket.
  bool awaits(uint32_t place) const;

  // These are as in Link.
  ByteSpan peek(size_t wanted);
  void release(size_t size);
  size_t receive(char* destination, size_t size);

 private:
  template <typename Read>
  auto read(size_t most, Read from);
  bool readWord();
  bool hearDirection();
  bool takeDirection();
  void findArrivedRuns(size_t most);
  size_t receiveAtOnce(char* destination);

  Sockets& sockets_;
  Spreader& spreader_;
  bool following_ = false;
  uint32_t source_ = kFirst;
  uint64_t left_ = UINT64_MAX;   // To be read from there.
  std::deque<Direction> ahead_;  // What comes after that.
  std::vector<Direction> runs_;  // Of those, what several threads can read at once.
  AlignedBuffer gathered_;       // For `peek`.
  ByteSpan unreleased_{};
  std::exception_ptr pendingError_;  // Of the control socket.
  uint64_t word_ = 0;
  size_t wordBytes_ = 0;
};

}  // namespace regloo::striped
