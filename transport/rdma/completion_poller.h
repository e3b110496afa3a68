#pragma once

#include <poll.h>

#include <span>
#include <unordered_map>

#include "os/doorbell.h"
#include "os/poll_set.h"
#include "transport/rdma/packet.h"
#include "transport/rdma/rail.h"

namespace regloo::rdma {

/// The payload of a packet that has arrived. It stays in its slot, unless too many do: then it is
/// copied out, so that a link which nobody reads holds up no other.
class Payload {
 public:
  struct RailState;

  Payload() = default;
  Payload(RailState& state, Slot slot, size_t size);
  Payload(Payload&& other) noexcept { *this = std::move(other); }
  Payload& operator=(Payload&& other) noexcept;
  ~Payload();

  std::span<const char> bytes() const { return bytes_; }

 private:
  RailState* rail_ = nullptr;  // Null unless it holds a slot.
  Slot slot_ = 0;
  std::vector<char> copy_;
  std::span<const char> bytes_;
};

/// Shares the rails of one transport among its links: polls them, hands out what has completed,
/// and gives all links one descriptor to sleep on.
class CompletionPoller {
 public:
  /// A link, as the poller sees it.
  class Client {
   public:
    virtual void onSent(size_t rail, Slot slot) = 0;
    virtual void onRailFailure(size_t rail, const std::string& cause) = 0;
    virtual void onPacket(const PacketHeader& header, Payload payload) = 0;
    virtual void onSideChannel() = 0;
    virtual void fail(const std::string& cause) = 0;

   protected:
    ~Client() = default;
  };

  explicit CompletionPoller(Rails rails);
  ~CompletionPoller();

  size_t railCount() const { return rails_.size(); }
  Rail& rail(size_t index) const;
  /// What every rail can send and receive.
  size_t packetBytes() const;
  /// The receives that each link can count on.
  size_t receivesForLink() const;
  /// Posts the slots that have been read.
  void repost();

  /// Returns the client's token.
  uint64_t join(Client& client);
  void leave(uint64_t token);
  /// Has `onSideChannel` called after a sleep in which the socket became readable.
  void watch(uint64_t token, int socket) { sockets_.add(socket, token); }
  void ignore(int socket) { sockets_.remove(socket); }

  /// Sends a slot that was taken from the rail's pool. If it returns false or throws, it has given
  /// the slot back.
  bool send(uint64_t token, size_t rail, Wire& wire, Slot slot, size_t size, bool more);
  void progress();
  /// See `Rail::onPeerLost`.
  void onPeerLost();

  pollfd arm();
  void disarm();
  /// For a link that is destroyed between the two.
  void forgetArming() { armed_--; }
  /// Ends the sleep that has been prepared, if any. A link that is polled later may have news for
  /// one that was looked at before.
  void wake();

 private:
  friend struct Payload::RailState;

  Client* find(uint64_t token) const;
  template <typename Work>
  void onEachRail(Work work);
  void armRails();

  std::vector<std::unique_ptr<Payload::RailState>> rails_;
  std::unordered_map<uint64_t, Client*> clients_;
  PollSet sockets_;
  Doorbell bell_;
  std::string failure_;
  int armed_ = 0;
  bool rung_ = false;
  bool napping_ = false;
};

}  // namespace regloo::rdma
