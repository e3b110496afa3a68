#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "common/aligned_buffer.h"
#include "common/deadline.h"
#include "gloo/transport/link.h"
#include "os/poll_set.h"
#include "transport/striped/rate_meter.h"

namespace regloo::striped {

using gloo::transport::ByteSpan;
using gloo::transport::Link;

// The places of a link's sockets.
constexpr uint32_t kFirst = 0;  ///< Carries the bytes as they are, until there is a control socket.
constexpr uint32_t kControl = 1;  ///< Carries small sends, and says on which stripe the others are.
constexpr uint32_t kFirstStripe = 2;
constexpr uint32_t kMostStripes = 32;

/// A send of this size is worth a second system call.
constexpr size_t kBulkBytes = size_t{32} << 10;

/// What a control socket carries, after 8 bytes that give the number of bytes sent on the first
/// socket.
struct Direction {
  uint32_t place;   ///< Where the next bytes are. On the control socket itself, they follow.
  uint32_t length;  ///< 0 says that the stripe may be used from now on, or if it was, no longer.
};

/// One stream of bytes over one socket, and later over several. Stripes carry nothing but data, and
/// are read in the order that the control socket gives, so early bytes wait in the kernel.
class Stream : public Link {
 public:
  /// `local` says that the socket leads to this host.
  explicit Stream(std::unique_ptr<Link> first, bool local = false);

  /// Throws unless `adopt` will succeed.
  void prepareFor(uint32_t place);
  /// Takes a socket, which is not written to until one end has called `open`.
  void adopt(uint32_t place, std::unique_ptr<Link> socket);
  /// For the end that knows that both have the socket. The control socket comes first.
  void open(uint32_t place);
  bool hasOpenControl() const { return sockets_.size() > kControl && sockets_[kControl].open; }

  size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId) override;
  ByteSpan peek(size_t wanted) override;
  void release(size_t size) override;
  size_t receive(char* destination, size_t size) override;
  void flush() override;
  size_t unsent() override;
  size_t unacknowledged() override;
  std::string trouble() override;
  pollfd arm(bool sending) override;
  void disarm(bool signalled) override;
  size_t pieceBytes() const override;

 protected:
  bool local() const { return local_; }
  bool armed() const { return armed_ != Armed::No; }
  bool hasPollSet() const { return pollSet_.has_value(); }
  std::unique_ptr<Link>& first() { return sockets_[kFirst].link; }

 private:
  struct Socket {
    std::unique_ptr<Link> link;
    int descriptor = -1;
    bool open = false;
    bool unwritable = false;
    bool ended = false;  // Before the other end had opened the control socket.
    bool awaited = false;
    short watched = 0;
    uint64_t written = 0;
    uint64_t departed = 0;  // At least.
    uint64_t marked = 0;    // What had been written at the stream's mark.
    size_t recent = 0;      // Its part of `recent_`.
    size_t inHost = 0;      // Its part of the latest `Waiting`.
  };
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
  enum class Armed : uint8_t { No, First, All };

  // Sending, in spread.cc.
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
  void findResets();
  size_t sendOnControl(ByteSpan head, ByteSpan body);
  void tell(ByteSpan bytes);
  bool writeBacklog();
  void noteChunk(uint32_t place, size_t size);
  bool hasLeft(uint32_t place, uint64_t end);
  bool awaitDeparture(Socket& socket);

  // Receiving and waiting, in stream.cc.
  bool hasControl() const { return sockets_.size() > kControl && sockets_[kControl].link; }
  template <typename Read>
  auto read(size_t most, Read from) -> decltype(from(*first(), most));
  bool readWord();
  void hearStart();
  bool hearDirection();
  bool takeDirection();
  void findArrivedRuns(size_t most);
  size_t receiveAtOnce(char* destination);
  bool watch();

  std::vector<Socket> sockets_;
  size_t pieceBytes_;
  bool local_;

  std::vector<char> backlog_;  // For the control socket.
  std::vector<Chunk> chunks_;
  size_t inChunks_ = 0;
  uint64_t chunked_ = 0;  // All that the stream has taken, except on the first socket.
  uint64_t mark_ = 0;
  uint64_t acknowledged_ = 0;
  std::vector<uint32_t> stripes_;  // Those that can be written to.
  std::vector<Need> needs_;        // The greatest first.
  size_t recent_ = 0;
  RateMeter rate_;
  Deadline nextCheck_{};  // For resets.
  bool inBulk_ = false;
  bool awaitsNic_ = false;  // Its queue has held up a send, and no event tells when that shrinks.

  bool following_ = false;  // The other end's control socket.
  uint32_t source_ = kFirst;
  uint64_t left_ = UINT64_MAX;   // To be read from there.
  std::deque<Direction> ahead_;  // What comes after that.
  std::vector<Direction> runs_;  // Of those, what several threads can read at once.
  AlignedBuffer gathered_;       // For `peek`.
  ByteSpan unreleased_{};
  std::exception_ptr pendingError_;  // Of the control socket.
  uint64_t word_ = 0;
  size_t wordBytes_ = 0;

  std::optional<PollSet> pollSet_;  // Once there is a second socket.
  Armed armed_ = Armed::No;
};

}  // namespace regloo::striped
