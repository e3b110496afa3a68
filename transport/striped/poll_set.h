#pragma once

#include <sys/epoll.h>

#include "os/descriptor.h"

namespace regloo::striped {

/// One descriptor that is readable while any of several is ready.
class PollSet {
 public:
  void create() {
    if (set_.get() < 0) {
      set_ = Descriptor(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    }
  }

  /// Changes the `poll` events that count for a descriptor. Returns false if it cannot.
  bool change(int descriptor, short& events, short wanted) const {
    epoll_event event{static_cast<uint32_t>(wanted), {}};
    const int how = events == 0 ? EPOLL_CTL_ADD : wanted == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
    if (events != wanted && ::epoll_ctl(set_.get(), how, descriptor, &event) != 0) {
      return false;
    }
    events = wanted;
    return true;
  }

  int descriptor() const { return set_.get(); }

 private:
  Descriptor set_;
};

}  // namespace regloo::striped
