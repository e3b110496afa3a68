#include "os/poll_set.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

namespace regloo {

PollSet::PollSet() : set_(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1") {}

void PollSet::add(int descriptor, uint64_t tag) const {
  epoll_event event{EPOLLIN, {.u64 = tag}};
  if (::epoll_ctl(set_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    throwSystemError("epoll_ctl");
  }
}

void PollSet::remove(int descriptor) const {
  ::epoll_ctl(set_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

bool PollSet::change(int descriptor, short& events, short wanted) const {
  epoll_event event{static_cast<uint32_t>(wanted), {}};
  const int how = events == 0 ? EPOLL_CTL_ADD : wanted == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
  if (events != wanted && ::epoll_ctl(set_.get(), how, descriptor, &event) != 0) {
    return false;
  }
  events = wanted;
  return true;
}

std::span<uint64_t> PollSet::ready(std::span<uint64_t> room) const {
  std::array<epoll_event, 64> events;
  const int most = static_cast<int>(std::min(events.size(), room.size()));
  const int count = std::max(::epoll_wait(set_.get(), events.data(), most, 0), 0);
  for (int index = 0; index < count; index++) {
    room[index] = events[index].data.u64;
  }
  return room.first(count);
}

}  // namespace regloo
