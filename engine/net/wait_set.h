#pragma once

#include <poll.h>

#include <vector>

#include "gloo/transport/link.h"

namespace regloo {

/// The links and listeners that one sleep waits on.
struct WaitSet {
  std::vector<pollfd> descriptors;
  std::vector<gloo::transport::Link*> links;  ///< One for each descriptor; null for a listener.
  bool mustPoll = false;                      ///< Something has no descriptor to sleep on.

  void add(gloo::transport::Link& link, bool sending) { add(link.arm(sending), &link); }
  void addListener(int descriptor) { add({descriptor, POLLIN, 0}, nullptr); }

 private:
  void add(pollfd descriptor, gloo::transport::Link* link) {
    descriptors.push_back(descriptor);
    links.push_back(link);
    mustPoll |= descriptor.fd < 0;
  }
};

}  // namespace regloo
