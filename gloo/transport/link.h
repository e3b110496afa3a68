#pragma once

#include <poll.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/common/error.h"

GLOO_NAMESPACE_BEGIN
namespace transport {

struct ByteSpan {
  const char* data;
  size_t size;
};

// Any other exception from a link or from `dial` means that the other end has closed it.

/// The connection was reset or refused. The other device may have ended, but a firewall can give
/// the same answer.
struct GLOO_API Reset : IoException {
  explicit Reset(const std::string& msg) : IoException(msg) {}
};

/// The other device may be there, but cannot take the call just now. It is dialled again.
struct GLOO_API Congested : IoException {
  explicit Congested(const std::string& msg) : IoException(msg) {}
};

/// The network does not reach the other device, which may well be running.
struct GLOO_API Unreachable : IoException {
  explicit Unreachable(const std::string& msg) : IoException(msg) {}
};

/// The two devices are set up so that they cannot work together, and trying again will not help.
struct GLOO_API Refusal : IoException {
  explicit Refusal(const std::string& msg) : IoException(msg) {}
};

/// Memory that other devices may reach, until this object is destroyed.
class GLOO_API Region {
 public:
  virtual ~Region() = default;

  virtual size_t size() const = 0;
  /// What another device needs for a `Move`. At most 1024 bytes.
  virtual std::string key() const = 0;
};

/// A buffer that many moves use, so that a transport need register it only once.
struct Pinnable {
  char* data;
  size_t size;
  bool writable;
  /// It is a second mapping of the library's memory, which the library can cut off from the first.
  /// So a move on it need not stop when it is destroyed, nor a region close.
  bool isAlias;
  /// Whatever transports keep for it, under keys of their own. It is dropped before they are.
  std::map<const void*, std::shared_ptr<void>> registrations;
};

/// A copy between local memory and a `Region`, in which the region's owner takes no part.
/// Destroying it stops the copy. It may outlive its link.
class GLOO_API Move {
 public:
  struct Order {
    bool writes;  ///< To the region. If not, it reads from it.
    char* local;
    size_t size;
    std::string key;
    size_t offset;               ///< In the region.
    Pinnable* memory = nullptr;  ///< That in which `local` lies, if any.
  };

  virtual ~Move() = default;

  /// Advances it, and tells whether all data is in place. Throws if it has failed, which leaves
  /// its link usable.
  virtual bool finished() = 0;
};

/// Memory on a GPU that the library owns and never frees. A transport may keep it registered, and
/// need not stop a `Move` from it or close a `Region` of it. The methods throw if CUDA fails.
class GLOO_API GpuMemory {
 public:
  struct Extent {
    char* data;  ///< The processor cannot read or write there.
    size_t size;
    int device;  ///< CUDA's number for the GPU.
    int dmabuf;  ///< A descriptor for just this memory. Negative if there is none.
  };
  /// So many bytes at its start are for a transport's probe.
  enum { kProbeBytes = 256 * 1024 };

  /// The first call allocates it.
  virtual Extent extent() = 0;
  /// Copies from the host, and waits.
  virtual void store(char* to, const char* from, size_t size) = 0;
  /// Copies to the host, and waits. It sees all writes that a NIC has completed.
  virtual void load(char* to, const char* from, size_t size) = 0;

 protected:
  ~GpuMemory() = default;
};

/// A reliable, ordered stream of bytes in both directions between two devices. Framing, matching,
/// flow control, timeouts and threads are the library's business: it calls a device's links and
/// transports from one thread at a time, and none of their methods may block.
///
/// A link that has broken throws a `std::exception` saying why. `peek` and `receive` first hand
/// over all that arrived before the break.
class GLOO_API Link {
 public:
  virtual ~Link() = default;

  /// Takes as much of `head` followed by `body` as there is room for, and returns how much. The
  /// caller may reuse both at once. A link that is still connecting takes nothing.
  /// Bodies that have the same `bodyId`, other than 0, begin with the same bytes, on any link of
  /// the transport: one stored copy can serve several peers.
  virtual size_t send(ByteSpan head, ByteSpan body, uint64_t bodyId) = 0;

  /// The oldest bytes that have arrived and are not yet released: at least one, unless there are
  /// none. They stay in place until the next `peek`, `release` or `receive`. The caller is after
  /// `wanted` bytes, but copes with any number, at any alignment.
  virtual ByteSpan peek(size_t wanted) = 0;

  /// Drops the first `size` bytes that `peek` returned.
  virtual void release(size_t size) = 0;

  /// Moves up to `size` arrived bytes to `destination`. Override it to save a copy.
  virtual size_t receive(char* destination, size_t size) {
    const ByteSpan arrived = peek(size);
    size = std::min(size, arrived.size);
    if (size > 0) {
      std::memcpy(destination, arrived.data, size);
      release(size);
    }
    return size;
  }

  /// Follows each batch of the calls above: the moment to wake the peer, or to reap completions.
  virtual void flush() {}

  /// How many of the bytes taken by `send` would be lost if the process ended now. A call does
  /// not finish until its bytes have left.
  virtual size_t unsent() { return 0; }

  /// How many of the latest bytes may not have reached the other host, and so could be lost to an
  /// outage after the process has ended. Closing a context waits for them.
  virtual size_t unacknowledged() { return unsent(); }

  /// For errors: why a link that has not broken moves nothing, if it can tell.
  virtual std::string trouble() { return {}; }

  /// Prepares for sleep. Returns what `poll` will report once bytes arrive, the link breaks, or,
  /// if `sending`, it can take more or `unsent` has fallen. The caller looks at the link once
  /// more before it sleeps. A link with nothing to sleep on returns a negative `fd`, and is polled.
  virtual pollfd arm(bool sending) = 0;

  /// Follows each `arm`. `signalled` tells whether `poll` reported the descriptor.
  virtual void disarm(bool /*signalled*/) {}

  /// The size of body that the link moves best.
  virtual size_t pieceBytes() const { return size_t{64} * 1024; }

  /// Whether the other device is on this host, and `peek` gives bytes where that device put them.
  virtual bool sharesMemory() const { return false; }

  // Between two processes of one host, memory from `Context::allocate` can be used where it lies.

  struct Heap {
    char* data;
    size_t size;
  };
  /// Whether the other device has mapped all such memory of this process. Asking sees to that.
  virtual bool sharesHeap() { return false; }
  /// That of the other process, if it is mapped here. Its `data` is null once the other end has
  /// been closed, and what has been read there since the last call is then void.
  virtual Heap peerHeap() { return {}; }

  /// Gives the other process a copy of a descriptor, if it can. That can be taken as soon as a byte
  /// has arrived that was sent later.
  virtual bool passDescriptor(int /*descriptor*/) { return false; }
  /// The oldest that has been passed, for the caller to close. Negative if it was lost.
  virtual int takeDescriptor() { return -1; }

  /// For an encrypted link that has carried a byte: a value that only its two ends know. The
  /// handshake covers it, so that nobody can relay one link's handshake over another.
  virtual std::string channelBinding() { return {}; }

  /// The other device has proved that it belongs to the job.
  virtual void trust() {}

  /// For a transport that accepts calls on behalf of others too: the name of this link's own.
  virtual std::string transportName() const { return {}; }

  // One-sided moves are optional. Where they exist, large messages use them.

  virtual bool hasMoves() const { return false; }
  /// Lets the peer write to a leading part of this memory. Null makes it use `send` instead.
  virtual std::unique_ptr<Region> admit(char* /*data*/, size_t /*size*/) { return nullptr; }
  /// Which buffers the peer can read, and the link's own moves can read into.
  enum class Lending { None, Aliases, Any };
  virtual Lending lending() const { return Lending::None; }
  /// Lets the peer read a leading part of these bytes of a buffer. Null makes it use `send`
  /// instead.
  virtual std::unique_ptr<Region> lend(Pinnable& /*memory*/, char* /*data*/, size_t /*size*/) {
    return nullptr;
  }
  /// Null if the link has no moves. A move's progress counts as `sending` for `arm`.
  virtual std::unique_ptr<Move> move(const Move::Order& /*order*/) { return nullptr; }
  /// Whether `admit` and `move` take parts of this memory, even if `hasMoves` is false. That is
  /// known once it has passed `Transport::probe`.
  virtual bool reaches(GpuMemory& /*memory*/) { return false; }
};

/// Makes the links of one device.
class GLOO_API Transport {
 public:
  virtual ~Transport() = default;

  /// A short name, such as "tcp". Two devices can meet over transports of the same name.
  virtual std::string name() const = 0;

  /// What another device passes to `dial` to reach this one. At most `kMaxAddressBytes`.
  virtual std::vector<char> address() const = 0;
  enum { kMaxAddressBytes = 80 };

  enum class Scope { ThisUser, ThisHost, Network };
  /// Says whom links may join from now on, which can change `address`. A transport begins with the
  /// narrowest scope, and is widened only for a context that may span hosts. Narrowing must not
  /// throw.
  virtual void setScope(Scope /*scope*/) {}

  /// One way to a device.
  struct Route {
    std::vector<char> address;  ///< For `dial`.
    std::string label;          ///< For errors, such as "10.0.0.2:4711".
  };

  /// The ways to a device, the likeliest first. They are dialled in turn, without waiting long for
  /// any, and the first on which that device answers is kept. `sameHost` tells whether it shares
  /// this one's loopback interface. Throws, saying what to change, if there can be no way.
  virtual std::vector<Route> routes(const std::vector<char>& address, bool /*sameHost*/) {
    return {{address, {}}};
  }

  /// Starts to connect. Returns null if the address is one that this transport cannot reach by
  /// its nature, as another host is for shared memory. Throws if it fails.
  virtual std::unique_ptr<Link> dial(const std::vector<char>& address) = 0;

  /// A link that another device has dialled, or null if none waits.
  virtual std::unique_ptr<Link> accept() = 0;

  /// Readable when `accept` has a link. If it is negative, `accept` is polled.
  virtual int descriptor() const = 0;

  /// Lets all peers read and write this memory. Null if the transport has no one-sided moves.
  virtual std::unique_ptr<Region> expose(char* /*data*/, size_t /*size*/) { return nullptr; }
  /// A move to or from one of this transport's own regions, for ranks that share a device.
  virtual std::unique_ptr<Move> moveWithin(const Move::Order& /*order*/) { return nullptr; }
  /// What its links say.
  virtual bool sharesMemory() const { return false; }

  /// Runs a step during which other threads may use the transport.
  using Unlocked = std::function<void(const std::function<void()>&)>;
  /// Finds out whether its links can reach this memory. Alone among these methods it may block,
  /// once for each memory. It leaves all that calls the GPU's driver to `unlocked`.
  virtual bool probe(GpuMemory& /*memory*/, const Unlocked& /*unlocked*/) { return false; }
};

}  // namespace transport
GLOO_NAMESPACE_END
