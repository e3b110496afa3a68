#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "engine/base/run_queue.h"
#include "engine/net/peer.h"
#include "engine/wire/cause.h"
#include "engine/wire/record.h"

namespace regloo {

/// Thrown inside an operation that needs a rank which has left or died.
struct RankGone : std::exception {
  explicit RankGone(int rank) : rank(rank) {}
  int rank;
};

/// Another rank of a group, as this rank knows it.
struct Member {
  int rank = 0;
  int ownRank = 0;
  std::optional<Record> record;

  // Set once either side has used the other.
  Peer* peer = nullptr;
  uint32_t group = 0;
  bool attached = false;    ///< We have asked to be told when it leaves.
  bool acquainted = false;  ///< It has used us, and so would tell us.
  bool subscriber = false;  ///< It gets our news.

  bool explained = false;  ///< The log has told of its transport.

  List<Task> writes;  ///< To its bound buffers, with data still to send; in order.

  size_t openSends = 0;
  size_t unexpected = 0;  ///< Its streams that no operation has taken.

  struct Traffic {
    void send(size_t bytes) {
      transfers++;
      sent += bytes;
    }
    void receive(size_t bytes) {
      transfers++;
      received += bytes;
    }
    uint64_t transfers = 0;
    uint64_t sent = 0;
    uint64_t received = 0;
    Clock::duration waited{};
  } traffic;

  bool left = false;  ///< It has closed its context, or only its pair with us.
  bool closed = false;
  Cause firstCause;  ///< Why, if it left after a failure.

  bool gone() const { return left || (peer != nullptr && peer->lost()); }
  /// Whether it is gone for every rank, as far as we can tell.
  bool ended() const { return closed || (peer != nullptr && peer->lost()); }

  void requirePresent() const {
    if (gone()) {
      throw RankGone(rank);
    }
  }

  /// The header of a frame to this rank.
  FrameHeader frame(FrameKind kind, const Key& key, uint64_t word = 0) const {
    return {kind,        0, key.space, {},  0, group, static_cast<uint32_t>(ownRank),
            key.ordinal, 0, key.tag,   word};
  }
};

}  // namespace regloo
