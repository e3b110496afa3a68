#pragma once

#include <deque>
#include <map>
#include <random>
#include <utility>

#include "transport/rdma/rail.h"

namespace regloo::test {

/// A NIC for injecting faults, within one thread. A packet moves only when its receiver is polled
/// and has a slot posted, so a rail that nobody polls is a peer that has stopped.
class MemoryRail final : public rdma::Rail {
 public:
  /// The rails that reach each other, by name.
  using Network = std::map<std::string, MemoryRail*, std::less<>>;

  MemoryRail(Network& network, std::string name, size_t packetBytes, size_t mostPinned)
      : network_(network),
        name_(std::move(name)),
        pool_({packetBytes}, 1, "pin",
              [=](char* /*data*/, size_t size) { return size > mostPinned ? ENOMEM : 0; }) {
    network_[name_] = this;
  }
  ~MemoryRail() override { network_.erase(name_); }

  /// Each poll delivers only a few packets and completions, picked at random.
  bool shuffles = false;
  /// What is sent to this rail is lost.
  bool deaf = false;
  /// If set, what is sent to this rail fails with it.
  std::string rejection;
  /// If set, `poll` throws it.
  std::string breakdown;
  bool rations = false;
  size_t packetsReceived = 0;
  /// Packets that were sent to it while it had no slot posted for them.
  size_t misses = 0;

  /// A packet from nowhere.
  void inject(std::string bytes) { inbox_.push_back({"", 0, std::move(bytes)}); }

  std::string name() const override { return name_; }
  std::string kind() const override { return "memory"; }
  std::string adviceOnSilence() const override { return "Listen"; }
  rdma::Pool& pool() override { return pool_; }
  bool rationsReceives() const override { return rations; }
  std::unique_ptr<rdma::Wire> makeWire(rdma::Wire::Owner& /*owner*/) override {
    return std::make_unique<Wire>(*this);
  }
  void post(rdma::Slot slot) override { posted_.push_back(slot); }

  bool poll(Events& events) override {
    if (!breakdown.empty()) {
      throw gloo::IoException(breakdown);
    }
    const size_t before = inbox_.size() + outcomes_.size();
    while (!inbox_.empty() && !posted_.empty() && goesOn()) {
      deliver(takeNext(inbox_), events);
    }
    while (!outcomes_.empty() && goesOn()) {
      const auto [slot, failure] = takeNext(outcomes_);
      events.sent(slot, failure);
    }
    return inbox_.size() + outcomes_.size() != before;
  }

  std::vector<int> descriptors() const override { return {}; }
  Rest arm() override { return Rest::Nap; }
  void tend(bool /*signalled*/) override {}

 private:
  struct Packet {
    std::string sender;
    rdma::Slot slot;
    std::string bytes;
  };

  class Wire final : public rdma::Wire {
   public:
    explicit Wire(MemoryRail& rail) : rail_(rail) {}

    std::string address() const override { return rail_.name_; }
    void connect(std::string_view address) override { peer_ = address; }
    bool send(rdma::Slot slot, size_t size, bool /*more*/) override {
      if (MemoryRail* const peer = rail_.find(peer_)) {
        peer->misses += peer->inbox_.size() >= peer->posted_.size() ? 1 : 0;
        peer->inbox_.push_back({rail_.name_, slot, {rail_.pool_.data(slot), size}});
        return true;
      }
      throw gloo::IoException("there is no such rail");
    }

   private:
    MemoryRail& rail_;
    std::string peer_;
  };

  MemoryRail* find(const std::string& name) const {
    const auto found = network_.find(name);
    return found != network_.end() ? found->second : nullptr;
  }

  bool goesOn() { return !shuffles || random_() % 2 == 0; }

  template <typename Item>
  Item takeNext(std::deque<Item>& items) {
    const auto next = items.begin() + (shuffles ? random_() % items.size() : 0);
    Item item = std::move(*next);
    items.erase(next);
    return item;
  }

  void deliver(const Packet& packet, Events& events) {
    if (MemoryRail* const sender = find(packet.sender)) {
      sender->outcomes_.emplace_back(packet.slot, rejection);
    }
    if (!deaf && rejection.empty()) {
      const rdma::Slot slot = posted_.front();
      posted_.pop_front();
      packetsReceived++;
      events.received(slot, packet.bytes.copy(pool_.data(slot), pool_.packetBytes()));
    }
  }

  Network& network_;
  std::string name_;
  rdma::Pool pool_;
  std::deque<rdma::Slot> posted_;
  std::deque<Packet> inbox_;
  std::deque<std::pair<rdma::Slot, std::string>> outcomes_;
  std::mt19937 random_;
};

}  // namespace regloo::test
