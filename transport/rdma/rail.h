#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gloo/transport/link.h"
#include "transport/rdma/pool.h"

// What ibverbs and libfabric each supply: reliable delivery of packets, in any order. Errors are
// IoExceptions that name the call that failed and its likely cause.
namespace regloo::rdma {

using gloo::transport::GpuMemory;
using Unlocked = gloo::transport::Transport::Unlocked;
using gloo::transport::Move;
using gloo::transport::Pinnable;
using gloo::transport::Region;
using Lending = gloo::transport::Link::Lending;

/// No wire has more sends under way.
constexpr size_t kMostSendsOnWire = 64;

inline bool covers(const GpuMemory::Extent& extent, const char* data, size_t size) {
  const size_t offset =
      reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(extent.data);
  return offset < extent.size && size <= extent.size - offset;
}

inline void requireWithin(const Move::Order& order, size_t regionBytes) {
  if (order.offset > regionBytes || order.size > regionBytes - order.offset) {
    throw gloo::IoException("the remote key does not cover the range");
  }
}

/// The way from one NIC to one of a peer's.
class Wire {
 public:
  /// The link that a wire serves.
  class Owner {
   public:
    /// Passes a note to the `hear` of the wire's other end, over the side channel.
    virtual void tell(std::string_view note) = 0;
    virtual void fail(const std::string& cause) = 0;
    /// Has the rails polled.
    virtual void progress() = 0;

   protected:
    ~Owner() = default;
  };

  /// Sends under way are still reported afterwards.
  virtual ~Wire() = default;

  /// For the other end's `connect`.
  virtual std::string address() const = 0;
  /// Nothing is sent until both ends have connected. The address is not to be trusted. If it
  /// throws Congested, it may be called again.
  virtual void connect(std::string_view address) = 0;
  /// Starts to send the first bytes of a slot. Returns false if that must be tried again later.
  /// `more` says that another of its batch follows at once.
  virtual bool send(Slot slot, size_t size, bool more) = 0;

  // Only for rails that have moves.
  virtual void hear(std::string_view /*note*/) {}
  virtual std::unique_ptr<Move> move(const Move::Order& /*order*/) { return nullptr; }
};

/// One NIC, shared by all peers.
class Rail {
 public:
  class Events {
   public:
    /// The slot is free again. An empty `failure` means that the packet has left for good.
    virtual void sent(Slot slot, const std::string& failure) = 0;
    /// The slot is not used again until it is posted.
    virtual void received(Slot slot, size_t size) = 0;

   protected:
    ~Events() = default;
  };

  virtual ~Rail() = default;

  /// For logs and errors: "mlx5_0:1", or "provider efa on rdmap0s6-rdm".
  virtual std::string name() const = 0;
  /// Rails can talk to each other only if this is the same: "RoCE", or "efa".
  virtual std::string kind() const = 0;
  /// What to check when the peer's host answers but no packet gets through.
  virtual std::string adviceOnSilence() const = 0;

  virtual Pool& pool() = 0;
  /// Whether a packet that finds no receive posted costs its sender a long pause. Credit then
  /// counts slots, and all peers together get no more than there are.
  virtual bool rationsReceives() const { return false; }
  /// How many packets can share one completion.
  virtual size_t batchSize() const { return 1; }
  virtual std::unique_ptr<Wire> makeWire(Wire::Owner& owner) = 0;
  /// Offers a slot for a packet from any peer. A new rail has none posted.
  virtual void post(Slot slot) = 0;

  /// A peer has hung up in mid-transfer. Returns how many slots it has added to the pool and
  /// posted, in the place of any that the peer's unfinished packets may keep for good.
  virtual size_t onPeerLost() { return 0; }

  /// Reports what has completed, and tells whether anything has. Throws if the NIC has failed.
  virtual bool poll(Events& events) = 0;

  enum class Rest : uint8_t {
    Sleep,  ///< Whatever happens from now on makes one of the descriptors readable.
    Nap,    ///< There is nothing to sleep on.
    None,   ///< Poll first.
  };
  virtual std::vector<int> descriptors() const = 0;
  /// Prepares for sleep. It is called again after each `poll` that comes before the sleep.
  virtual Rest arm() = 0;
  /// Follows each sleep, and comes at least a few times a second: the moment to quieten the
  /// descriptors and to look for rare events. Throws if the NIC has failed.
  virtual void tend(bool signalled) = 0;

  // One-sided moves: see gloo/transport/link.h.
  virtual bool hasMoves() const { return false; }
  virtual std::unique_ptr<Region> admit(char* /*data*/, size_t /*size*/) { return nullptr; }
  virtual Lending lending() const { return Lending::None; }
  virtual std::unique_ptr<Region> lend(Pinnable& /*memory*/, char* /*data*/, size_t /*size*/) {
    return nullptr;
  }
  virtual std::unique_ptr<Region> expose(char* /*data*/, size_t /*size*/) { return nullptr; }
  virtual std::unique_ptr<Move> moveWithin(const Move::Order& /*order*/) { return nullptr; }
  /// Registers it for as long as the rail lasts, for `admit` and for its wires' writes.
  virtual void enrol(GpuMemory& /*memory*/, const Unlocked& /*unlocked*/) {
    throw gloo::IoException("it has no moves");
  }
};

using Rails = std::vector<std::unique_ptr<Rail>>;

}  // namespace regloo::rdma
