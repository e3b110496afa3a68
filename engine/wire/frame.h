#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>

#include "gloo/call.h"
#include "gloo/short_names.h"
#include "gloo/transport/link.h"

// The wire format. All ranks must have the same byte order.
namespace regloo {

using gloo::transport::ByteSpan;

/// Covers member records, the handshake, frames and schedules. Raise it when any of them changes.
constexpr uint32_t kProtocolVersion = 5;
constexpr uint32_t kMagic = 0x6f6c6772;

/// Tags in different spaces never meet.
enum class Space : uint8_t {
  Message,       ///< Send and receive.
  Write,         ///< Writes into a bound buffer.
  Collective,    ///< All kinds together, so that ranks that disagree on the kind still meet.
  GlooClass,     ///< Likewise.
  Replay,        ///< Likewise. A tag names a call in a CUDA graph, and an ordinal its replay.
  GlooFunction,  ///< The first of one space for each kind, as Gloo's tags have.
};

inline Space spaceOf(const gloo::Call& call) {
  if (call.semantics == gloo::Semantics::GlooFunction) {
    return static_cast<Space>(static_cast<int>(Space::GlooFunction) +
                              static_cast<int>(call.collective));
  }
  return call.semantics == gloo::Semantics::GlooClass ? Space::GlooClass : Space::Collective;
}

constexpr uint32_t kStartUpTag = UINT32_MAX;

/// Names an operation within a group. What it sends to one rank is a stream of messages.
struct Key {
  Space space;
  uint32_t ordinal;  ///< A collective's place among those of its tag; a message's serial number.
  uint64_t tag;

  bool operator==(const Key&) const = default;
  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is in the comparison that the compiler writes.
  auto operator<=>(const Key&) const = default;

  bool isCollective() const { return space >= Space::Collective; }
  /// For errors: "call 3 of tag 7", counted from 1.
  std::string describe() const {
    if (space == Space::Collective && tag == kStartUpTag && ordinal == 0) {
      return "the last step of start-up";
    }
    if (space == Space::Replay) {
      return "replay " + std::to_string(ordinal + uint64_t{1}) + " of its CUDA graph";
    }
    return "call " + std::to_string(ordinal + uint64_t{1}) +
           (tag != 0 ? " of tag " + std::to_string(tag) : "");
  }
};

/// Names the stream between this rank and another. Its order keeps the calls of a tag together.
struct StreamName {
  StreamName() = default;
  StreamName(const Key& key, int rank)
      : tag(key.tag), space(key.space), ordinal(key.ordinal), rank(rank) {}

  bool operator==(const StreamName&) const = default;
  // NOLINTNEXTLINE(modernize-use-nullptr): as above
  auto operator<=>(const StreamName&) const = default;

  uint64_t tag = 0;
  Space space{};
  uint32_t ordinal = 0;
  int rank = 0;
};

enum class FrameKind : uint8_t {
  Data,   ///< Part of a message. `word` is the call's fingerprint, a length or an offset.
  Grant,  ///< Lets a stream spend `word` more bytes.
  Ack,    ///< A message has been received whole.

  // The rendezvous for a message that needs no frames. Either the sender's NIC writes it from a
  // GPU, or it is a loan: the receiver's GPU reads it, so that no rank's GPU writes to another's
  // buffers.
  /// The sender has `word` bytes ready, and sends nothing else on the stream for now. That of a
  /// loan has a `LoanTicket` as its payload.
  Offer,
  /// The receiver takes `word` of them, at the key in the payload. With 0 it wants frames, as it
  /// does to reduce: that reads straight from the link's memory.
  Target,
  /// `word` bytes are there; with 0 the rest follows in frames. After a loan in place: the sender's
  /// call was still going, so what was read is what was meant.
  Placed,
  Accept,    ///< The receiver is ready for the references of a loan.
  Export,    ///< The link has passed the descriptor of GPU region `word`, of `tag` bytes.
  Unexport,  ///< That region has been freed.
  /// In place of a data frame: where its bytes lie in the sender's heap. The payload is a
  /// `Reference`, and a key if they are to be read by RMA instead. The stream waits for a Release.
  Reference,
  /// The receiver has done with the reference whose lease is `word`. `kLast`: it has used it all.
  Release,

  Credit,  ///< Carries nothing but `credit`.
  Pace,    ///< The sender waits `word` picoseconds for each byte that this link brings it.
  Attach,  ///< The sender has begun to use this rank. `word`: its group, then this rank's number.
  Leave,   ///< The sender has closed its group. The payload is the first cause, if it failed.

  // A StallProbe's news, which goes from neighbour to neighbour.
  Probe,       ///< A rank, given in the payload, waits in the call whose fingerprint is `word`.
  Gone,        ///< Some rank has ended. The payload is the cause.
  CallFailed,  ///< The collective of this key cannot finish. `word`: ranks disagree on it.
  Progress,    ///< Data still moves in the collective of this key. `word` grows each time.
  Status,      ///< The status of the ranks from `word` on.

  // Control exchanges, which need no working group.
  Bootstrap,
  Shrink,
  Join,
  Report,
};

enum FrameFlag : uint8_t {
  kFirst = 1,       ///< Opens its stream.
  kLast = 2,        ///< Ends its message.
  kGranted = 4,     ///< Paid for from a grant, not from the peer's credit.
  kAsks = 8,        ///< The stream would like grants.
  kWantsAck = 16,   ///< On the first frame of a message.
  kShares = 32,     ///< On a Reference: it is no message, but the buffers for a SharedAllreduce.
  kFailsCall = 32,  ///< On a Leave: the collective of this key cannot finish.
  kEager = 64,      ///< On a Reference: credit has paid for a copy, should no receive be there yet.
  kAborts = 64,     ///< On a Leave: the whole group has failed.
  kOnGpu = 128,     ///< On a Reference: it is a piece of a loan, in the region of its ticket.
  kCloses = 128,    ///< On a Leave: the sender leaves all ranks, and not just this one.
};

/// Names the codec of a data frame. A frame that is not packed has a default one.
class Packing {
 public:
  Packing() = default;
  Packing(gloo::DataType type, gloo::Compression compression)
      : bits_(static_cast<uint8_t>(type) | static_cast<uint8_t>(compression) << 4) {}

  gloo::DataType type() const { return static_cast<gloo::DataType>(bits_ & 15); }
  gloo::Compression compression() const { return static_cast<gloo::Compression>(bits_ >> 4); }
  bool isLossy() const { return gloo::detail::isLossy(compression()); }
  bool operator==(const Packing&) const = default;
  explicit operator bool() const { return bits_ != 0; }

 private:
  uint8_t bits_ = 0;
};

struct FrameHeader {
  FrameKind kind;
  uint8_t flags;
  Space space;
  Packing packing;
  uint32_t length;  ///< Of the payload that follows.
  uint32_t group;   ///< The receiver's own number for the group.
  uint32_t source;  ///< The sender's rank in it.
  uint32_t ordinal;
  uint32_t credit;  ///< Returned to the receiver of this frame.
  uint64_t tag;
  uint64_t word;

  Key key() const { return {space, ordinal, tag}; }
  StreamName stream() const { return {key(), static_cast<int>(source)}; }
  bool has(FrameFlag flag) const { return (flags & flag) != 0; }
  bool sameKindOfFrame(const FrameHeader& other) const {
    return kind == other.kind && flags == other.flags && space == other.space &&
           packing == other.packing && group == other.group && source == other.source &&
           tag == other.tag;
  }
  bool sameExceptCredit(const FrameHeader& other) const {
    return sameKindOfFrame(other) && length == other.length && ordinal == other.ordinal &&
           word == other.word;
  }
  /// An empty frame that only opens a stream or asks for a grant is free.
  bool isAnnouncement() const { return length == 0 && !has(kLast); }
};
static_assert(sizeof(FrameHeader) == 40);

/// Bytes of a heap, by their offsets in it.
struct Reference {
  uint64_t lease;
  uint64_t size;
  uint64_t source;
  uint64_t result;  ///< With `kShares`: as many bytes again, which the receiver may write to.
};

struct LoanTicket {
  uint64_t region;
  uint64_t inPlace;  ///< If not, the pieces are copies, which stay as they are until released.
};

/// The answer to an Attach that comes too late.
inline FrameHeader leaveFor(const FrameHeader& attach, uint8_t flags) {
  FrameHeader leave{};
  leave.kind = FrameKind::Leave;
  leave.flags = flags;
  leave.group = attach.word >> 32;
  leave.source = static_cast<uint32_t>(attach.word);
  return leave;
}

/// A data frame costs its payload and this much, so that empty messages are limited too.
constexpr size_t kFrameCost = 128;
constexpr size_t kMaxControlBytes = 4096;
/// From here on a message may go straight to its destination. It is more than any credit, so no
/// send that could finish without its receiver is made to wait for it.
constexpr size_t kLeastDirectBytes = size_t{1} << 20;

}  // namespace regloo
