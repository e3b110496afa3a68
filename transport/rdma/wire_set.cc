#include "transport/rdma/wire_set.h"

#include <algorithm>

namespace regloo::rdma {
namespace {

// An attempt that times out takes about a second, so the link's first wire gets up to a minute.
constexpr int kMostAttempts = 35;
constexpr int kMostAttemptsForFurtherWire = 3;
constexpr std::chrono::milliseconds kPauseStep{20};

}  // namespace

WireSet::WireSet(const CompletionPoller& poller, Owner& owner) {
  for (size_t rail = 0; rail < poller.railCount(); rail++) {
    wires_.push_back(poller.rail(rail).makeWire(owners_.emplace_back(owner, rail)));
    rails_.push_back(rail);
  }
}

std::vector<std::string> WireSet::addresses() const {
  std::vector<std::string> addresses(size());
  std::ranges::transform(wires_, addresses.begin(), &Wire::address);
  return addresses;
}

void WireSet::pairWith(std::vector<std::string> addresses) {
  addresses.resize(std::min(size(), addresses.size()));
  wires_.resize(addresses.size());
  rails_.resize(addresses.size());
  unconnected_.assign(addresses.begin(), addresses.end());
}

bool WireSet::connect() {
  if (Clock::now() < nextAttempt_) {
    return false;
  }
  attempts_++;
  for (size_t rail = 0; rail < size(); rail++) {
    std::optional<std::string> address = std::exchange(unconnected_[rail], std::nullopt);
    try {
      if (address && find(rail) != nullptr) {
        wires_[rail]->connect(*address);
        anyConnected_ = true;
      }
    } catch (const gloo::IoException& error) {
      if (dynamic_cast<const gloo::transport::Congested*>(&error) != nullptr &&
          attempts_ < (anyConnected_ ? kMostAttemptsForFurtherWire : kMostAttempts)) {
        unconnected_[rail] = std::move(address);
      } else {
        owners_[rail].fail(error.what());
      }
    }
  }
  nextAttempt_ = Clock::now() + attempts_ * kPauseStep;
  return std::ranges::none_of(unconnected_,
                              [](const auto& address) { return address.has_value(); });
}

void WireSet::drop(size_t rail) {
  wires_[rail].reset();
  std::erase(rails_, rail);
}

}  // namespace regloo::rdma
