#include "transport/fabric/completion_poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <cstring>

#include "os/host.h"

namespace regloo::fabric {
namespace {

// In the place of a token.
constexpr uint64_t kBellTag = 0;
constexpr uint64_t kRailTag = 1;

}  // namespace

/// A rail, and what its slots are being used for.
struct Parcel::Dock final : Rail::Events {
  Dock(CompletionPoller& poller, size_t index, std::unique_ptr<Rail> owned)
      : poller(poller), index(index), rail(std::move(owned)), senders(rail->pool().slotCount()) {
    vacant.reserve(rail->pool().receiveCount());
    for (Slot slot = 0; slot < rail->pool().receiveCount(); slot++) {
      rail->post(slot);
    }
  }

  void sent(Slot slot, const std::string& failure) override {
    rail->pool().giveBack(slot);
    CompletionPoller::Station* const station = poller.find(senders[slot]);
    if (station == nullptr) {
      return;
    }
    if (failure.empty()) {
      station->onSent(index, slot);
    } else {
      station->fail(failure);
    }
  }

  void received(Slot slot, size_t size) override {
    PacketHeader header{};
    std::memcpy(&header, rail->pool().data(slot), sizeof header);
    if (CompletionPoller::Station* const station =
            size >= sizeof header ? poller.find(header.token) : nullptr) {
      station->onPacket(header, Parcel(*this, slot, size - sizeof header));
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

Parcel::Parcel(Dock& dock, Slot slot, size_t size)
    : slot_(slot), bytes_(dock.rail->pool().data(slot) + sizeof(PacketHeader), size) {
  if (dock.held < dock.rail->pool().receiveCount() / 2) {
    dock_ = &dock;
    dock.held++;
  } else {
    dock.vacant.push_back(slot);
    copy_.assign(bytes_.begin(), bytes_.end());
    bytes_ = copy_;
  }
}

Parcel& Parcel::operator=(Parcel&& other) noexcept {
  std::swap(dock_, other.dock_);
  std::swap(slot_, other.slot_);
  std::swap(copy_, other.copy_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Parcel::~Parcel() {
  if (dock_ != nullptr) {
    dock_->held--;
    dock_->vacant.push_back(slot_);
  }
}

CompletionPoller::CompletionPoller(Rails rails)
    : epoll_(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1"),
      bell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd") {
  watch(kBellTag, bell_.get());
  for (auto& rail : rails) {
    for (const int descriptor : rail->descriptors()) {
      watch(kRailTag, descriptor);
    }
    docks_.push_back(std::make_unique<Parcel::Dock>(*this, docks_.size(), std::move(rail)));
  }
}

CompletionPoller::~CompletionPoller() = default;

Rail& CompletionPoller::rail(size_t index) const {
  return *docks_[index]->rail;
}

size_t CompletionPoller::packetBytes() const {
  size_t bytes = SIZE_MAX;
  for (const auto& dock : docks_) {
    bytes = std::min(bytes, dock->rail->pool().packetBytes());
  }
  return bytes;
}

uint64_t CompletionPoller::join(Station& station) {
  if (!failure_.empty()) {
    throw gloo::IoException(failure_);
  }
  uint64_t token = 0;
  do {
    token = randomId();
  } while (token <= kRailTag || !stations_.emplace(token, &station).second);
  return token;
}

void CompletionPoller::leave(uint64_t token) {
  stations_.erase(token);
}

CompletionPoller::Station* CompletionPoller::find(uint64_t token) const {
  const auto found = stations_.find(token);
  return found != stations_.end() ? found->second : nullptr;
}

void CompletionPoller::watch(uint64_t token, int socket) {
  epoll_event event{EPOLLIN, {.u64 = token}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0) {
    throwSystemError("epoll_ctl");
  }
}

void CompletionPoller::ignore(int socket) {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket, nullptr);
}

bool CompletionPoller::send(uint64_t token, size_t rail, Wire& wire, Slot slot, size_t size) {
  Parcel::Dock& dock = *docks_[rail];
  dock.senders[slot] = token;
  try {
    if (wire.send(slot, size)) {
      return true;
    }
  } catch (...) {
    dock.rail->pool().giveBack(slot);
    throw;
  }
  dock.rail->pool().giveBack(slot);
  return false;
}

// A card that fails takes every link with it, since each is spread over all the rails.
template <typename Work>
void CompletionPoller::onEachRail(Work work) {
  for (size_t index = 0; index < docks_.size() && failure_.empty(); index++) {
    try {
      work(*docks_[index]);
    } catch (const gloo::IoException& error) {
      failure_ = rail(index).name() + ": " + error.what();
      for (const int descriptor : rail(index).descriptors()) {
        ignore(descriptor);
      }
      for (const auto& [token, station] : stations_) {
        station->fail(failure_);
      }
    }
  }
}

void CompletionPoller::progress() {
  onEachRail([&](Parcel::Dock& dock) {
    dock.repost();
    if (dock.rail->poll(dock)) {
      dock.repost();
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

void CompletionPoller::armRails() {
  onEachRail([&](Parcel::Dock& dock) {
    const Rail::Rest rest = dock.rail->arm();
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
  return {napping_ ? -1 : epoll_.get(), POLLIN, 0};
}

void CompletionPoller::wake() {
  if (armed_ > 0 && !std::exchange(rung_, true)) {
    ::eventfd_write(bell_.get(), 1);
  }
}

void CompletionPoller::disarm() {
  if (--armed_ > 0) {
    return;
  }
  if (eventfd_t rings = 0; std::exchange(rung_, false)) {
    ::eventfd_read(bell_.get(), &rings);
  }
  std::array<epoll_event, 64> events;
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  bool signalled = false;
  for (int index = 0; index < count; index++) {
    const uint64_t tag = events[index].data.u64;
    signalled |= tag == kRailTag;
    if (Station* const station = find(tag)) {
      station->onSideChannel();
    }
  }
  onEachRail([&](Parcel::Dock& dock) { dock.rail->tend(signalled); });
  progress();
}

}  // namespace regloo::fabric
