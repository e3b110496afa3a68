#include "engine/net/dialling/liveness.h"

#include <cerrno>
#include <typeinfo>

#include "os/net/abstract_socket.h"
#include "os/net/socket.h"

namespace regloo {
namespace {

constexpr size_t kMostRemembered = 4096;
constexpr std::chrono::milliseconds kLookInterval{250};
constexpr int kMostAttempts = 10;  // The pause doubles after each.
// In the id of an endpoint without a name, whose absence would otherwise pass for its end.
constexpr uint64_t kNameless = uint64_t{0xffff} << 48;

AbstractName nameOf(uint64_t id) {
  return {"regloo-alive", id};
}

bool hasName(const Endpoint& endpoint) {
  return (endpoint.id & kNameless) != kNameless;
}

int datagramSocket() {
  return ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

// A failure to ask, as for want of a descriptor, proves nothing.
Liveness::State lookUp(uint64_t id) try {
  const AbstractName name = nameOf(id);
  const Descriptor probe(datagramSocket(), "socket");
  if (::connect(probe.get(), name.get(), name.size()) == 0) {
    return Liveness::State::Alive;
  }
  return errno == ECONNREFUSED ? Liveness::State::Ended : Liveness::State::Unknown;
} catch (const gloo::IoException&) {
  return Liveness::State::Unknown;
}

}  // namespace

Liveness::Liveness(Endpoint& own, NetState& net)
    : net_(net), host_(own.host), mostLifelines_(own.linkBudget / 2) {
  if (const int fd = datagramSocket(); fd >= 0 || !kindIsRefused()) {
    name_ = Descriptor(fd, "socket");
    const AbstractName name = nameOf(own.id);
    named_ = ::bind(name_.get(), name.get(), name.size()) == 0;
  }
  if (!named_) {
    own.id |= kNameless;
  }
  named_ = hasName(own);
}

bool Liveness::knowsByName(const Endpoint& remote) const {
  return remote.host == host_ && named_ && hasName(remote);
}

Liveness::State Liveness::stateOf(const Endpoint& remote) {
  if (knowsByName(remote)) {
    return lookUp(remote.id);
  }
  if (const auto lifeline = lifelines_.find(remote.id); lifeline != lifelines_.end()) {
    return inspect(lifeline);
  }
  return hasEnded(remote.id) ? State::Ended : State::Unknown;
}

Liveness::State Liveness::inspect(Lifelines::iterator lifeline) {
  State state = State::Unknown;  // A byte revokes it.
  try {
    if (lifeline->second->peek(1).size == 0) {
      return State::Alive;
    }
    if (const auto kept = maintained_.find(lifeline->first); kept != maintained_.end()) {
      kept->second.attempts = kMostAttempts;
    }
  } catch (const gloo::IoException& error) {
    if (typeid(error) == typeid(gloo::IoException)) {
      state = State::Ended;
      if (ended_.size() == kMostRemembered) {
        ended_.pop_front();
      }
      ended_.push_back(lifeline->first);
    }
  }
  net_.retire(std::move(lifeline->second));
  lifelines_.erase(lifeline);
  return state;
}

bool Liveness::hasRoom(size_t opening) {
  if (lifelines_.size() + opening >= mostLifelines_) {
    for (auto lifeline = lifelines_.begin(); lifeline != lifelines_.end();) {
      inspect(lifeline++);
    }
  }
  return lifelines_.size() + opening < mostLifelines_;
}

void Liveness::keep(uint64_t id, std::unique_ptr<gloo::transport::Link> lifeline) {
  hangUpAlive(id);
  lifelines_.emplace(id, std::move(lifeline));
}

std::vector<Endpoint> Liveness::takeBroken(Clock::time_point now) {
  std::vector<Endpoint> broken;
  if (now < nextLook_) {
    return broken;
  }
  nextLook_ = now + kLookInterval;
  for (auto next = maintained_.begin(); next != maintained_.end();) {
    Maintained& kept = next->second;
    const State state = stateOf(kept.remote);
    if (state == State::Ended || kept.attempts == kMostAttempts) {
      next = maintained_.erase(next);
      continue;
    }
    if (state == State::Unknown && now >= kept.dialAt) {
      kept.dialAt = now + kLookInterval * (1 << kept.attempts++);
      broken.push_back(kept.remote);
    }
    ++next;
  }
  return broken;
}

void Liveness::revoke(uint64_t id) {
  maintained_.erase(id);
  revoked_.insert(id);
  hangUpAlive(id);
}

void Liveness::hangUpAlive(uint64_t id) {
  if (const auto lifeline = lifelines_.extract(id)) {
    try {
      lifeline.mapped()->send({"x", 1}, {}, 0);
      lifeline.mapped()->flush();
    } catch (const gloo::IoException&) {  // NOLINT(bugprone-empty-catch): then it says nothing more
    }
    net_.retire(std::move(lifeline.mapped()));
  }
}

void Liveness::end() noexcept {
  name_ = {};
  for (auto& [id, lifeline] : lifelines_) {
    net_.retire(std::move(lifeline));
  }
  lifelines_.clear();
  maintained_.clear();
}

}  // namespace regloo
