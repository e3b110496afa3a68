#include "transport/rdma/transport.h"

#include <algorithm>
#include <array>

#include "gloo/common/logging.h"
#include "transport/rdma/accept_demux.h"
#include "transport/rdma/link.h"
#include "transport/rdma/striped_moves.h"

namespace regloo::rdma {
namespace {

// Further callers wait in the kernel's queue, rather than push out those that have begun.
constexpr int kMostSettingUp = 16;
constexpr std::chrono::seconds kLongestSetUp{5};

/// Dials for another transport, and leaves it the accepting.
class Dialler : public Transport {
 public:
  explicit Dialler(std::shared_ptr<Transport> side) : side_(std::move(side)) {}

  std::string name() const override { return side_->name(); }
  std::vector<char> address() const override { return side_->address(); }
  void setScope(Scope scope) override { side_->setScope(scope); }
  std::vector<Route> routes(const std::vector<char>& address, bool sameHost) override {
    return side_->routes(address, sameHost);
  }
  std::unique_ptr<Link> dial(const std::vector<char>& address) override {
    return side_->dial(address);
  }
  std::unique_ptr<Link> accept() override { return nullptr; }
  int descriptor() const override { return side_->descriptor(); }

 protected:
  Transport& side() const { return *side_; }

 private:
  std::shared_ptr<Transport> side_;
};

class RdmaTransport final : public Dialler {
 public:
  RdmaTransport(std::string name, std::shared_ptr<Transport> side, Rails rails, bool fallsBack)
      : Dialler(std::move(side)), name_(std::move(name)), fallsBack_(fallsBack) {
    for (const auto& rail : rails) {
      GLOO_INFO(name_, " uses ", rail->name(), ", in packets of ", rail->pool().packetBytes(),
                " bytes");
    }
    site_.poller.emplace(std::move(rails));
  }

  RdmaTransport(std::string name, std::shared_ptr<Transport> side, std::string refusal)
      : Dialler(std::move(side)), name_(std::move(name)) {
    site_.refusal = std::move(refusal);
  }

  std::string name() const override { return name_; }

  std::unique_ptr<Link> dial(const std::vector<char>& address) override {
    // Each further peer would cost the seconds of another probe.
    if (fallsBack_ && site_.probeFailed) {
      return nullptr;
    }
    return makeLink(site_, side().dial(address), true);
  }

  std::unique_ptr<Link> accept() override {
    auto socket = busy() ? nullptr : side().accept();
    if (!socket) {
      return nullptr;
    }
    return fallsBack_ ? makeAcceptDemux(site_, std::move(socket), side().name())
                      : makeLink(site_, std::move(socket), false);
  }

  int descriptor() const override { return busy() ? -1 : side().descriptor(); }

  std::unique_ptr<Region> expose(char* data, size_t size) override {
    // Only the first rail, as any peer may get the key, and some may have no other.
    const auto onRail = [&](size_t rail, char* part, size_t partSize) {
      return site_.poller ? site_.poller->rail(rail).expose(part, partSize) : nullptr;
    };
    return StripedRegion::over(std::array<size_t, 1>{0}, data, size, onRail);
  }

  std::unique_ptr<Move> moveWithin(const Move::Order& order) override {
    return startStripedMove(order, [&](size_t /*rail*/, const Move::Order& part) {
      return site_.poller ? site_.poller->rail(0).moveWithin(part) : nullptr;
    });
  }

  bool probe(GpuMemory& memory, const Unlocked& unlocked) override {
    return site_.poller && site_.gpus.probe(*site_.poller, memory, unlocked);
  }

 private:
  bool busy() const {
    const auto isRecent = [](auto greeted) { return Clock::now() - greeted < kLongestSetUp; };
    return std::ranges::count_if(site_.settingUp, isRecent) >= kMostSettingUp;
  }

  std::string name_;
  bool fallsBack_ = false;
  Site site_;
};

}  // namespace

std::unique_ptr<Transport> makeTransport(std::string name, std::unique_ptr<Transport> side,
                                         Rails rails) {
  return std::make_unique<RdmaTransport>(std::move(name), std::move(side), std::move(rails), false);
}

std::unique_ptr<Transport> makeRefusingTransport(std::string name, std::unique_ptr<Transport> side,
                                                 std::string cause) {
  return std::make_unique<RdmaTransport>(std::move(name), std::move(side), std::move(cause));
}

std::vector<std::unique_ptr<Transport>> makeTransportWithFallback(std::string name,
                                                                  std::unique_ptr<Transport> side,
                                                                  Rails rails) {
  const std::shared_ptr<Transport> shared = std::move(side);
  std::vector<std::unique_ptr<Transport>> both;
  both.push_back(std::make_unique<RdmaTransport>(std::move(name), shared, std::move(rails), true));
  both.push_back(std::make_unique<Dialler>(shared));
  return both;
}

}  // namespace regloo::rdma
