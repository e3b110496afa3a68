#include "transport/rdma/completion_poller.h"

#include <array>
#include <cstring>

#include "os/host.h"

namespace regloo::rdma {
namespace {

// In the place of a token.
constexpr uint64_t kBellTag = 0;
constexpr uint64_t kRailTag = 1;

}  // namespace

/// A rail, and what its slots are being used for.
struct Payload::RailState final : Rail::Events {
  RailState(CompletionPoller& poller, size_t index, std::unique_ptr<Rail> owned)
      : poller(poller), index(index), rail(std::move(owned)), senders(rail->pool().slotCount()) {
    vacant.reserve(rail->pool().receiveCount());
    for (Slot slot = 0; slot < rail->pool().receiveCount(); slot++) {
      rail->post(slot);
    }
  }

  void sent(Slot slot, const std::string& failure) override {
    rail->pool().giveBack(slot);
    CompletionPoller::Client* const client = poller.find(senders[slot]);
    if (client == nullptr) {
      return;
    }
    if (failure.empty()) {
      client->onSent(index, slot);
    } else {
      client->onRailFailure(index, failure);
    }
  }

  void received(Slot slot, size_t size) override {
    PacketHeader header{};
    std::memcpy(&header, rail->pool().data(slot), sizeof header);
    if (CompletionPoller::Client* const client =
            size >= sizeof header ? poller.find(header.token) : nullptr) {
      client->onPacket(header, Payload(*this, slot, size - sizeof header));
    } else {
      vacant.push_back(slot);
    }
  }

  void repost() {
    for (; !vacant.empty(); vacant.pop_back()) {
      rail->post(vacant.back());
    }
  }

  CompletionPoller& poller;
  size_t index;
  std::unique_ptr<Rail> rail;
  std::vector<uint64_t> senders;  // By slot.
  std::vector<Slot> vacant;       // Posted at the next poll, which keeps that off a reply's path.
  size_t held = 0;
};

Payload::Payload(RailState& state, Slot slot, size_t size)
    : slot_(slot), bytes_(state.rail->pool().data(slot) + sizeof(PacketHeader), size) {
  if (state.held < state.rail->pool().receiveCount() / 2) {
    rail_ = &state;
    state.held++;
  } else {
    state.vacant.push_back(slot);
    copy_.assign(bytes_.begin(), bytes_.end());
    bytes_ = copy_;
  }
}

Payload& Payload::operator=(Payload&& other) noexcept {
  std::swap(rail_, other.rail_);
  std::swap(slot_, other.slot_);
  std::swap(copy_, other.copy_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Payload::~Payload() {
  if (rail_ != nullptr) {
    rail_->held--;
    rail_->vacant.push_back(slot_);
  }
}

CompletionPoller::CompletionPoller(Rails rails) {
  watch(kBellTag, bell_.descriptor());
  for (auto& rail : rails) {
    for (const int descriptor : rail->descriptors()) {
      watch(kRailTag, descriptor);
    }
    rails_.push_back(std::make_unique<Payload::RailState>(*this, rails_.size(), std::move(rail)));
  }
}

CompletionPoller::~CompletionPoller() = default;

Rail& CompletionPoller::rail(size_t index) const {
  return *rails_[index]->rail;
}

size_t CompletionPoller::packetBytes() const {
  size_t bytes = SIZE_MAX;
  for (const auto& state : rails_) {
    bytes = std::min(bytes, state->rail->pool().packetBytes());
  }
  return bytes;
}

size_t CompletionPoller::receivesForLink() const {
  size_t fewest = SIZE_MAX;
  for (const auto& state : rails_) {
    fewest = std::min<size_t>(fewest, state->rail->pool().receiveCount());
  }
  return fewest / clients_.size();
}

void CompletionPoller::repost() {
  for (const auto& state : rails_) {
    state->repost();
  }
}

uint64_t CompletionPoller::join(Client& client) {
  if (!failure_.empty()) {
    throw gloo::IoException(failure_);
  }
  uint64_t token = 0;
  do {
    token = randomId();
  } while (token <= kRailTag || !clients_.emplace(token, &client).second);
  return token;
}

void CompletionPoller::leave(uint64_t token) {
  clients_.erase(token);
}

CompletionPoller::Client* CompletionPoller::find(uint64_t token) const {
  const auto found = clients_.find(token);
  return found != clients_.end() ? found->second : nullptr;
}

bool CompletionPoller::send(uint64_t token, size_t rail, Wire& wire, Slot slot, size_t size,
                            bool more) {
  Payload::RailState& state = *rails_[rail];
  state.senders[slot] = token;
  try {
    if (wire.send(slot, size, more)) {
      return true;
    }
  } catch (...) {
    state.rail->pool().giveBack(slot);
    throw;
  }
  state.rail->pool().giveBack(slot);
  return false;
}

// A NIC that fails takes every link with it, since each is spread over all the rails.
template <typename Work>
void CompletionPoller::onEachRail(Work work) {
  for (size_t index = 0; index < rails_.size() && failure_.empty(); index++) {
    try {
      work(*rails_[index]);
    } catch (const gloo::IoException& error) {
      failure_ = rail(index).name() + ": " + error.what();
      for (const int descriptor : rail(index).descriptors()) {
        ignore(descriptor);
      }
      for (const auto& [token, client] : clients_) {
        client->fail(failure_);
      }
    }
  }
}

void CompletionPoller::progress() {
  onEachRail([&](Payload::RailState& state) {
    state.repost();
    if (state.rail->poll(state)) {
      state.repost();
      wake();
    }
  });
  if (armed_ > 0 && !rung_ && !napping_) {
    armRails();
    if (napping_) {
      wake();
    }
  }
}

void CompletionPoller::onPeerLost() {
  onEachRail([](Payload::RailState& state) {
    state.vacant.reserve(state.vacant.capacity() + state.rail->onPeerLost());
  });
}

void CompletionPoller::armRails() {
  onEachRail([&](Payload::RailState& state) {
    const Rail::Rest rest = state.rail->arm();
    napping_ |= rest == Rail::Rest::Nap;
    if (rest == Rail::Rest::None) {
      wake();
    }
  });
}

pollfd CompletionPoller::arm() {
  if (armed_++ == 0) {
    napping_ = false;
    armRails();
    progress();  // What completed before now raises no event.
  }
  return {napping_ ? -1 : sockets_.descriptor(), POLLIN, 0};
}

void CompletionPoller::wake() {
  if (armed_ > 0 && !std::exchange(rung_, true)) {
    bell_.ring();
  }
}

void CompletionPoller::disarm() {
  if (--armed_ > 0) {
    return;
  }
  if (std::exchange(rung_, false)) {
    bell_.reset();
  }
  std::array<uint64_t, 64> tags;
  bool signalled = false;
  for (const uint64_t tag : sockets_.ready(tags)) {
    signalled |= tag == kRailTag;
    if (Client* const client = find(tag)) {
      client->onSideChannel();
    }
  }
  onEachRail([&](Payload::RailState& state) { state.rail->tend(signalled); });
  progress();
}

}  // namespace regloo::rdma
