#include "transport/rdma/ibverbs/rails.h"

#include <deque>

#include "common/deadline.h"
#include "common/settings.h"
#include "gloo/common/logging.h"
#include "transport/rdma/ibverbs/rma_queue_pair.h"
#include "transport/rdma/ibverbs/statuses.h"

namespace regloo::ibverbs {
namespace {

using gloo::MakeString;
using rdma::Slot;
using rdma::Wire;

// For NICs that never report that a closed connection has taken its last shared receive.
constexpr std::chrono::seconds kLongestDrain{1};

/// The connection for packets to one peer. Once closed, it stays until the NIC has returned the
/// slots that it holds.
struct Connection {
  Connection(const Nic& nic, Wire::Owner& link)
      : pair(nic, QueuePair::Use::Packets, rdma::kMostSendsOnWire), link(&link) {}

  QueuePair pair;
  Wire::Owner* link;  // Null once closed.
  std::deque<Slot> sending;
  bool drained = false;  // It takes no more shared receives.
  Deadline drainedBy = kNever;
};

class VerbsWire final : public Wire {
 public:
  VerbsWire(Connection& connection, RmaQueuePairs& rmaPairs)
      : connection_(connection), nic_(rmaPairs.nic), rmaPair_(rmaPairs, *connection.link) {}

  ~VerbsWire() override {
    connection_.link = nullptr;
    connection_.drainedBy = connection_.drained ? Deadline() : Clock::now() + kLongestDrain;
    connection_.pair.shutDown();
  }

  std::string address() const override { return connection_.pair.address(); }
  void connect(std::string_view address) override { connection_.pair.connect(address); }

  bool send(Slot slot, size_t size, bool more) override {
    ibv_send_wr request{};
    request.send_flags = more ? 0 : IBV_SEND_SIGNALED;
    request.wr_id = slot;
    request.opcode = IBV_WR_SEND;
    connection_.sending.push_back(slot);
    try {
      connection_.pair.post(request, nic_.pool->data(slot), size, nic_.poolRegion->lkey);
    } catch (const gloo::IoException&) {
      connection_.sending.pop_back();
      throw;
    }
    return true;
  }

  void hear(std::string_view note) override { rmaPair_.hear(note); }
  std::unique_ptr<Move> move(const Move::Order& order) override { return rmaPair_.move(order); }

 private:
  Connection& connection_;
  const Nic& nic_;
  RmaQueuePair rmaPair_;
};

class VerbsRail final : public rdma::Rail {
 public:
  VerbsRail(const Port& port, size_t rails) : nic_(port, rails) {}

  std::string name() const override {
    return MakeString(nic_.port.name(), " with ", nic_.port.gids[0].describe(), " and MTU ",
                      nic_.port.mtuBytes);
  }

  std::string kind() const override { return nic_.port.roce ? "RoCE" : "InfiniBand"; }

  std::string adviceOnSilence() const override {
    return MakeString(
        nic_.port.roce ? "Check that the two GIDs can reach each other, that UDP port 4791 is "
                         "open, and that every switch between them allows the MTU"
                       : "Check that the two ports are in one subnet and one partition",
        ". `regloo doctor` lists the choices for ", kNicsSetting.name, " and ", kGidSetting.name);
  }

  rdma::Pool& pool() override { return *nic_.pool; }
  bool rationsReceives() const override { return true; }
  size_t batchSize() const override { return 8; }

  std::unique_ptr<Wire> makeWire(Wire::Owner& owner) override {
    auto connection = std::make_unique<Connection>(nic_, owner);
    Connection& made = *connection;
    connections_[made.pair.number()] = std::move(connection);
    return std::make_unique<VerbsWire>(made, rmaPairs_);
  }

  void post(Slot slot) override {
    ibv_sge part{reinterpret_cast<uintptr_t>(pool().data(slot)),
                 static_cast<uint32_t>(pool().packetBytes()), nic_.poolRegion->lkey};
    ibv_recv_wr request{slot, nullptr, &part, 1};
    ibv_recv_wr* refused = nullptr;
    if (const int error = ::ibv_post_srq_recv(nic_.receives.get(), &request, &refused)) {
      nic_.fail("ibv_post_srq_recv", error);
    }
  }

  bool poll(Events& events) override {
    std::array<ibv_wc, 16> batch;
    bool any = false;
    for (int count = batch.size(); count == std::ssize(batch); any |= count > 0) {
      count = ::ibv_poll_cq(nic_.completions.get(), batch.size(), batch.data());
      if (count < 0) {
        nic_.fail("ibv_poll_cq", EIO, "See the kernel's log");
      }
      for (int index = 0; index < count; index++) {
        dispatch(batch[index], events);
      }
    }
    if (std::exchange(mayBury_, false)) {
      std::erase_if(connections_, [&](const auto& entry) {
        return entry.second->sending.empty() && entry.second->drainedBy <= tendedAt_;
      });
    }
    return any;
  }

  std::vector<int> descriptors() const override {
    return {nic_.channel->fd, nic_.context->async_fd};
  }

  Rest arm() override {
    notifying_ = notifying_ || ::ibv_req_notify_cq(nic_.completions.get(), 0) == 0;
    return notifying_ ? Rest::Sleep : Rest::Nap;
  }

  void tend(bool signalled) override {
    tendedAt_ = Clock::now();
    mayBury_ = true;  // After the next poll, which takes their last completions.
    ibv_cq* queue = nullptr;
    for (void* unused = nullptr;
         signalled && verbs().getCqEvent(nic_.channel.get(), &queue, &unused) == 0;) {
      verbs().ackCqEvents(queue, 1);
      notifying_ = false;
    }
    for (ibv_async_event event{};
         signalled && verbs().getAsyncEvent(nic_.context.get(), &event) == 0;) {
      verbs().ackAsyncEvent(&event);
      onEvent(event);
    }
  }

  bool hasMoves() const override { return nic_.survivesFork; }
  std::unique_ptr<Region> admit(char* data, size_t size) override {
    return regions_.admit(data, size);
  }
  rdma::Lending lending() const override {
    return hasMoves() ? rdma::Lending::Any : rdma::Lending::None;
  }
  std::unique_ptr<Region> lend(rdma::Pinnable& memory, char* data, size_t size) override {
    return regions_.lend(memory, data, size);
  }
  std::unique_ptr<Region> expose(char* data, size_t size) override {
    return regions_.expose(data, size);
  }
  std::unique_ptr<Move> moveWithin(const Move::Order& order) override {
    return regions_.moveWithin(order);
  }
  void enrol(rdma::GpuMemory& memory, const rdma::Unlocked& /*unlocked*/) override {
    nic_.enrol(memory.extent());
  }

 private:
  Connection* find(uint32_t number) const {
    const auto found = connections_.find(number);
    return found != connections_.end() ? found->second.get() : nullptr;
  }

  // Of a failed completion only the id, the status and the queue pair's number are defined.
  void dispatch(const ibv_wc& completion, Events& events) {
    if ((completion.wr_id & RmaQueuePairs::kMark) != 0) {
      return rmaPairs_.onCompletion(completion);
    }
    const auto slot = static_cast<Slot>(completion.wr_id);
    const bool failed = completion.status != IBV_WC_SUCCESS;
    if (slot >= pool().receiveCount()) {
      // Sends complete in order, so those of its batch that asked for no completion have too.
      for (std::deque<Slot>& sending = find(completion.qp_num)->sending;;) {
        const Slot oldest = sending.front();
        sending.pop_front();
        if (oldest == slot) {
          return events.sent(slot, failed ? describe("send", completion) : "");
        }
        events.sent(oldest, {});
      }
    }
    events.received(slot, failed ? 0 : completion.byte_len);
    if (const Connection* const connection = failed ? find(completion.qp_num) : nullptr;
        connection != nullptr && connection->link != nullptr) {
      connection->link->fail(describe("receive", completion));
    }
  }

  std::string describe(const char* what, const ibv_wc& completion) const {
    return MakeString("a ", what, " on ", nic_.port.name(), " failed with ", explain(completion));
  }

  void onEvent(const ibv_async_event& event) {
    const auto text = [&] {
      return MakeString(nic_.port.name(), " reports \"", verbs().eventName(event.event_type),
                        "\"; see the kernel's log");
    };
    switch (event.event_type) {
      case IBV_EVENT_CQ_ERR:
      case IBV_EVENT_DEVICE_FATAL:
      case IBV_EVENT_SRQ_ERR: throw gloo::IoException(text());
      case IBV_EVENT_QP_ACCESS_ERR:
      case IBV_EVENT_QP_FATAL:
      case IBV_EVENT_QP_REQ_ERR:
        // An RMA queue pair is not among these. Its peer sees the error, and renews it.
        if (const Connection* const connection = find(event.element.qp->qp_num);
            connection != nullptr && connection->link != nullptr) {
          connection->link->fail(text());
        }
        return;
      case IBV_EVENT_QP_LAST_WQE_REACHED:
        // This follows any failure, and may be read before the completion that tells the cause.
        if (Connection* const connection = find(event.element.qp->qp_num)) {
          connection->drained = true;
          connection->drainedBy = connection->link != nullptr ? kNever : Deadline();
        }
        return;
      default: GLOO_INFO(text());
    }
  }

  Nic nic_;
  Regions regions_{nic_};
  RmaQueuePairs rmaPairs_{nic_};
  std::unordered_map<uint32_t, std::unique_ptr<Connection>> connections_;  // By their number.
  bool notifying_ = false;
  bool mayBury_ = false;
  Clock::time_point tendedAt_;
};

}  // namespace

rdma::Rails openRails(const std::vector<Port>& ports) {
  rdma::Rails rails;
  for (const Port& port : ports) {
    rails.push_back(std::make_unique<VerbsRail>(port, ports.size()));
  }
  return rails;
}

}  // namespace regloo::ibverbs
