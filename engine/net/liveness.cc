#include "engine/net/liveness.h"

#include <cerrno>
#include <typeinfo>

#include "os/net/abstract_socket.h"

namespace regloo {
namespace {

constexpr size_t kMostRemembered = 4096;

AbstractName nameOf(uint64_t id) {
  return {"regloo-alive", id};
}

Descriptor datagramSocket() {
  return {::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"};
}

// A failure to ask, as for want of a descriptor, proves nothing.
Liveness::State lookUp(uint64_t id) try {
  const AbstractName name = nameOf(id);
  const Descriptor probe = datagramSocket();
  if (::connect(probe.get(), name.get(), name.size()) == 0) {
    return Liveness::State::Alive;
  }
  return errno == ECONNREFUSED ? Liveness::State::Ended : Liveness::State::Unknown;
} catch (const gloo::IoException&) {
  return Liveness::State::Unknown;
}

}  // namespace

Liveness::Liveness(const Endpoint& own, NetState& net)
    : net_(net), host_(own.host), mostLifelines_(own.linkBudget / 2), name_(datagramSocket()) {
  const AbstractName name = nameOf(own.id);
  if (::bind(name_.get(), name.get(), name.size()) != 0) {
    throwSystemError("Cannot name a Unix socket");
  }
}

Liveness::State Liveness::stateOf(const Endpoint& remote) {
  if (remote.host == host_) {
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
  revoke(id);
  lifelines_.emplace(id, std::move(lifeline));
}

void Liveness::revoke(uint64_t id) {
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
}

}  // namespace regloo
