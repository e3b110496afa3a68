// Which slots an endpoint is working on, and what their completions mean.

#include "transport/rdma/libfabric/rail.h"

#include <array>
#include <deque>
#include <list>
#include <unordered_map>

#include "gloo/common/logging.h"
#include "transport/rdma/libfabric/local_endpoints.h"
#include "transport/rdma/libfabric/mover.h"

namespace regloo::libfabric {
namespace {

using rdma::Slot;

template <typename Action>
auto naming(const std::string& nic, Action action) try {
  return action();
} catch (const gloo::IoException& error) {
  throw gloo::IoException(nic + ": " + error.what());
}

class NicRail final : public rdma::Rail {
 public:
  NicRail(Nic nic, size_t rails)
      : name_(nic.name()),
        localEndpoints_(std::make_unique<Endpoint>(std::move(nic), rails)),
        endpoint_(localEndpoints_.own()),
        canSleep_(endpoint_.descriptor() >= 0) {
    operations_.resize(endpoint_.pool().slotCount());
    for (Slot slot = 0; slot < operations_.size(); slot++) {
      renewOperation(slot);
    }
    unposted_.reserve(endpoint_.pool().receiveCount());
  }

  std::string name() const override { return name_; }
  std::string kind() const override { return endpoint_.nic().provider(); }

  std::string adviceOnSilence() const override {
    if (endpoint_.nic().isEfa()) {
      return kSecurityGroupAdvice;
    }
    if (endpoint_.nic().isInterface()) {
      return "The provider listens at ports of its own, outside REGLOO_PORTS. Let them through the "
             "firewall or security group; for tcp, FI_TCP_PORT_LOW_RANGE and "
             "FI_TCP_PORT_HIGH_RANGE choose them";
    }
    return "Check that both NICs are on one network, and that REGLOO_CARDS lists them in the same "
           "order on both hosts";
  }

  rdma::Pool& pool() override { return endpoint_.pool(); }
  std::unique_ptr<rdma::Wire> makeWire(rdma::Wire::Owner& /*owner*/) override {
    return std::make_unique<NicWire>(*this);
  }

  void post(Slot slot) override { unposted_.push_back(slot); }

  // On EFA, a receive that was matched with a dead peer's message never completes, and only closing
  // the endpoint takes it back. Nothing tells it from that of a peer that has merely stopped.
  size_t onPeerLost() override {
    if (!endpoint_.nic().isEfa()) {
      return 0;
    }
    std::erase_if(losses_, [&](uint64_t posting) { return posting < latestReceived_; });
    losses_.push_back(postings_);
    // Receives are matched in order. So those that later ones have overtaken are known, and only
    // for the latest losses must the worst be assumed.
    const size_t mostOfOnePeer =
        std::min<size_t>(rdma::kMostSendsOnWire, pool().receiveCount()) / 2;
    const size_t stranded =
        losses_.size() * mostOfOnePeer + std::ranges::count_if(operations_, [&](auto* next) {
          return next->underWay && isReceive(next->slot) && next->posting < latestReceived_;
        });
    const size_t before = operations_.size();
    while (operations_.size() - pool().slotCount() < stranded && addReceives()) {
    }
    return operations_.size() - before;
  }

  bool poll(Events& events) override {
    postReceives();
    bool moved = false;
    for (Mover& mover : movers_) {
      moved |= mover.busy() && mover.poll();
    }
    const std::optional<size_t> count = endpoint_.readCompletions(entries_);
    if (!count) {
      if (const auto failure = endpoint_.readFailure()) {
        onFailure(*failure, events);
      }
      return true;
    }
    for (const fi_cq_msg_entry& entry : std::span(entries_).first(*count)) {
      if (const auto slot = finish(entry.op_context); slot && isReceive(*slot)) {
        events.received(*slot, entry.len);
      } else if (slot) {
        events.sent(*slot, {});
      }
    }
    return moved || *count > 0;
  }

  std::vector<int> descriptors() const override {
    return endpoint_.descriptor() >= 0 ? std::vector{endpoint_.descriptor()} : std::vector<int>{};
  }

  Rest arm() override {
    if (!postReceives() || !canSleep_ || std::ranges::any_of(movers_, &Mover::busy)) {
      return Rest::Nap;
    }
    const int result = endpoint_.tryWait();
    if (result == -FI_EAGAIN) {
      return Rest::None;
    }
    canSleep_ = optional(result, "fi_trywait");
    return canSleep_ ? Rest::Sleep : Rest::Nap;
  }

  void tend(bool /*signalled*/) override {
    endpoint_.readEvents();
    std::ranges::for_each(movers_, &Mover::tend);
  }

  rdma::Lending lending() const override {
    return reads_ ? rdma::Lending::Aliases : rdma::Lending::None;
  }

  std::unique_ptr<rdma::Region> lend(rdma::Pinnable& memory, char* data, size_t size) override {
    return openReader() ? reader_->lend(memory, data, size) : nullptr;
  }

  // The provider calls CUDA for this. So each GPU gets a mover that no other thread knows of yet.
  void enrol(rdma::GpuMemory& memory, const rdma::Unlocked& unlocked) override {
    std::list<Mover> made;
    unlocked([&] { made.emplace_back(forGpus(endpoint_.nic())).enrol(memory.extent()); });
    movers_.splice(movers_.end(), made);
  }

  std::unique_ptr<rdma::Region> admit(char* data, size_t size) override {
    Mover* const mover = moverOfGpu(data, size);
    return mover != nullptr ? mover->admit(data, size) : nullptr;
  }

 private:
  class NicWire final : public rdma::Wire {
   public:
    explicit NicWire(NicRail& rail) : rail_(rail) {}

    std::string address() const override { return rail_.endpoint_.address(); }
    void connect(std::string_view address) override {
      peer_ = naming(rail_.name_, [&] { return rail_.lookUp(address); });
    }
    bool send(Slot slot, size_t size, bool /*more*/) override {
      return naming(rail_.name_, [&] { return rail_.send(slot, size, peer_); });
    }
    std::unique_ptr<rdma::Move> move(const rdma::Move::Order& order) override {
      if (order.writes) {
        Mover* const mover = rail_.moverOfGpu(order.local, order.size);
        return mover != nullptr ? mover->move(order) : nullptr;
      }
      return order.memory != nullptr && rail_.openReader() ? rail_.reader_->move(order) : nullptr;
    }

   private:
    NicRail& rail_;
    fi_addr_t peer_ = FI_ADDR_NOTAVAIL;
  };

  struct Operation {
    fi_context2 context;  // The provider's, while it is under way.
    Slot slot;
    bool underWay;
    uint64_t posting = 0;  // Counts the receives.
  };

  Mover* moverOfGpu(const char* data, size_t size) {
    const auto found =
        std::ranges::find_if(movers_, [&](const Mover& mover) { return mover.holds(data, size); });
    return found != movers_.end() ? &*found : nullptr;
  }

  bool openReader() {
    try {
      if (reads_ && reader_ == nullptr) {
        reader_ = &movers_.emplace_back(forReads(endpoint_.nic()));
      }
    } catch (const gloo::IoException& error) {
      GLOO_INFO(name_, " copies the library's buffers, as it cannot read them: ", error.what());
      reads_ = false;
    }
    return reads_;
  }

  bool addReceives() {
    const std::optional<Slot> first = endpoint_.extendPool();
    if (!first) {
      return false;
    }
    operations_.resize(*first + rdma::Pool::kExtensionSlots);
    for (Slot slot = *first; slot < operations_.size(); slot++) {
      renewOperation(slot);
      post(slot);
    }
    return true;
  }

  void renewOperation(Slot slot) {
    Operation& operation = allOperations_.emplace_back(Operation{{}, slot, false});
    byContext_.emplace(&operation.context, &operation);
    operations_[slot] = &operation;
  }

  bool isReceive(Slot slot) { return pool().isForReceiving(slot); }

  fi_addr_t lookUp(std::string_view address) {
    if (!endpoint_.knows(address)) {
      localEndpoints_.keepOpen(address);
    }
    return endpoint_.lookUp(address);
  }

  bool send(Slot slot, size_t size, fi_addr_t peer) {
    Operation& operation = *operations_[slot];
    operation.underWay =
        sending_ < endpoint_.mostSends() && endpoint_.send(slot, size, peer, operation.context);
    sending_ += operation.underWay ? 1 : 0;
    return operation.underWay;
  }

  /// Returns false if the provider has put one off.
  bool postReceives() {
    for (; !unposted_.empty() && posted_ < endpoint_.mostReceives();
         unposted_.pop_back(), posted_++) {
      Operation& operation = *operations_[unposted_.back()];
      operation.underWay = endpoint_.receive(unposted_.back(), operation.context);
      if (!operation.underWay) {
        return false;
      }
      operation.posting = ++postings_;
    }
    return true;
  }

  /// Nothing if the context is not that of an operation under way. A provider also reports errors
  /// of its own messages.
  std::optional<Slot> finish(const void* context) {
    const auto found = byContext_.find(context);
    if (found == byContext_.end() || !std::exchange(found->second->underWay, false)) {
      return std::nullopt;
    }
    (isReceive(found->second->slot) ? posted_ : sending_)--;
    latestReceived_ = std::max(latestReceived_, found->second->posting);
    return found->second->slot;
  }

  void onFailure(const Endpoint::Failure& failure, Events& events) {
    const std::optional<Slot> slot = finish(failure.context);
    // Before 2.3.1, EFA repeats the error for each of its own packets. A context that has failed is
    // never used again, or the repeats would be charged to the slot's next user.
    if (slot) {
      renewOperation(*slot);
    }
    if (slot && !isReceive(*slot)) {
      return events.sent(*slot, name_ + ": " + failure.status.explain("fi_send"));
    }
    const std::string text = failure.status.explain(slot ? "fi_recv" : "The provider's own work");
    if (failure.status.isLocal()) {
      throw gloo::IoException(text);
    }
    // Nothing tells who the sender was. If it has ended, its side channel will say so.
    GLOO_INFO(name_, ": ", text);
    if (slot) {
      post(*slot);
    }
  }

  std::string name_;
  std::deque<Operation> allOperations_;  // They outlive the endpoint.
  std::unordered_map<const void*, Operation*> byContext_;
  std::vector<Operation*> operations_;  // By slot.
  LocalEndpoints localEndpoints_;
  Endpoint& endpoint_;
  bool canSleep_;
  std::list<Mover> movers_;  // One for each GPU, and the reader.
  Mover* reader_ = nullptr;
  // Before 2.1, opening EFA again calls CUDA, which an engine must not.
  bool reads_ = !endpoint_.nic().isEfa() || library().loadedVersion >= FI_VERSION(2, 1);
  std::vector<Slot> unposted_;
  size_t posted_ = 0;
  size_t sending_ = 0;
  uint64_t postings_ = 0;
  uint64_t latestReceived_ = 0;
  std::vector<uint64_t> losses_;  // `postings_` when a peer was lost.
  std::array<fi_cq_msg_entry, 32> entries_{};
};

// EFA pins a buffer for each entry of its queues, so shorter ones may fit where long ones do not.
std::unique_ptr<rdma::Rail> openWithinLimit(Nic nic, size_t rails) {
  constexpr size_t kLeastEntries = 64;
  constexpr size_t kBytesForEntry = size_t{9} << 10;
  for (fi_info& info = *nic.info;; nic.limitQueues(info.rx_attr->size / 2)) {
    try {
      return std::make_unique<NicRail>(Nic{copyOf(&info)}, rails);
    } catch (const NoMemory& error) {
      if (!nic.isEfa()) {
        throw;
      }
      if (info.rx_attr->size <= kLeastEntries) {
        throw error.needing((info.rx_attr->size + info.tx_attr->size) * kBytesForEntry);
      }
      GLOO_INFO(nic.name(), " has no memory for ", info.rx_attr->size, " receives; trying half");
    }
  }
}

}  // namespace

std::unique_ptr<rdma::Rail> openRail(Nic nic, size_t rails) {
  const std::string name = nic.name();
  return naming(name, [&] { return openWithinLimit(std::move(nic), rails); });
}

}  // namespace regloo::libfabric
