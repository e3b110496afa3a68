#pragma once

#include <exception>
#include <vector>

#include "common/deadline.h"
#include "transport/byte_queue.h"
#include "transport/striped/rate_meter.h"
#include "transport/striped/sockets.h"

namespace regloo::striped {

/// Writes a stream to its sockets.
///
/// A collective often waits for the last byte of a message, so each send is cut up such that all
/// stripes should run dry together: each is filled to its share of all that they hold. A stripe
/// that drains faster gets more that way, and its share is its part of the recent bytes.
class Spreader {
 public:
  /// `local` says that the sockets lead to this host.
  Spreader(Sockets& sockets, size_t pieceBytes, bool local)
      : sockets_(sockets), pieceBytes_(pieceBytes), local_(local) {}

  bool local() const { return local_; }

  /// Begins to use a socket, and tells the other end.
  void open(uint32_t place);
  /// The other end has opened this stripe or, if it was open, given it up.
  void hearOfStripe(uint32_t place);
  /// Follows a read that found nothing, and gives up stripes that have been reset. If bytes may
  /// have been lost with any socket, the next call throws: what came before the reset is read by
  /// then.
  void findResets(bool controlIsRead);
  /// Whether that looks at this socket.
  bool checks(uint32_t place, bool controlIsRead) const;

  // These are as in Link.
  size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId);
  void flush();
  size_t unsent();
  size_t unacknowledged();
  size_t pieceBytes() const;
  /// Arms the sockets whose bytes are to be waited for. Returns whether an event will tell.
  bool arm(bool sending);

 private:
  /// Bytes of the stream, which have left once a socket and the control socket have sent this far.
  struct Chunk {
    uint32_t place;
    uint64_t socketEnd;
    uint64_t controlEnd;
    size_t size;
  };
  /// How far a stripe is below its share.
  struct Need {
    uint32_t place;
    int64_t bytes;
  };
  /// Bytes on all stripes.
  struct Waiting {
    size_t unsent = 0;
    size_t inHost = 0;  ///< Those, and the ones queued for a NIC.
  };

  bool isBulk(size_t size);
  size_t threads() const;
  size_t spread(ByteSpan head, ByteSpan body);
  size_t spreadAtOnce(ByteSpan head, ByteSpan body);
  Waiting measureStripes();
  void findNeeds(size_t size, bool queuesInHost);
  size_t sendOnStripe(uint32_t place, ByteSpan head, ByteSpan body, size_t most);
  static size_t write(Socket& stripe, ByteSpan head, ByteSpan body);
  void noteWritten(uint32_t place, size_t size);
  void retire(uint32_t place);
  size_t sendOnControl(ByteSpan head, ByteSpan body);
  void tell(ByteSpan bytes);
  bool writeBacklog();
  void noteChunk(uint32_t place, size_t size);
  bool hasLeft(uint32_t place, uint64_t end);
  bool awaitDeparture(Socket& socket);

  Sockets& sockets_;
  size_t pieceBytes_;
  bool local_;

  ByteQueue backlog_;  // For the control socket.
  std::vector<Chunk> chunks_;
  size_t inChunks_ = 0;
  uint64_t chunked_ = 0;  // All that the stream has taken, except on the first socket.
  uint64_t mark_ = 0;
  uint64_t acknowledged_ = 0;
  std::vector<uint32_t> stripes_;  // Those that can be written to.
  std::vector<Need> needs_;        // The greatest first.
  size_t recent_ = 0;
  RateMeter rate_;
  Deadline nextCheck_{};     // For resets.
  std::exception_ptr loss_;  // Why bytes may never arrive.
  bool inBulk_ = false;
  bool awaitsNic_ = false;  // Its queue has held up a send, and no event tells when that shrinks.
};

}  // namespace regloo::striped
