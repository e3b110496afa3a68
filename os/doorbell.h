#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <vector>

#include "common/deadline.h"
#include "os/descriptor.h"

namespace regloo {

/// Lets any thread wake one that sleeps on descriptors. A ring that comes early is kept.
class Doorbell {
 public:
  void ring() const { ::eventfd_write(event_.get(), 1); }
  /// Readable from a ring until `reset`.
  int descriptor() const { return event_.get(); }
  void reset() const {
    eventfd_t rings = 0;
    ::eventfd_read(event_.get(), &rings);
  }

  /// Returns when rung, when one of `descriptors` is ready, on a signal, or after `timeout`.
  void sleep(std::vector<pollfd>& descriptors, Clock::duration timeout) const {
    const auto nanoseconds = std::max<int64_t>(std::chrono::nanoseconds(timeout).count(), 0);
    const timespec span{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
    descriptors.push_back({event_.get(), POLLIN, 0});
    ::ppoll(descriptors.data(), descriptors.size(), &span, nullptr);
    if (descriptors.back().revents != 0) {
      reset();
    }
    descriptors.pop_back();
  }

 private:
  Descriptor event_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"};
};

}  // namespace regloo
