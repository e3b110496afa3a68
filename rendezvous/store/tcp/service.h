#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gloo/rendezvous/tcp_store.h"
#include "os/descriptor.h"

namespace regloo::tcp_store {

/// The thread that answers a TCP store's clients. In a forked child it holds no sockets, and
/// destroying it leaves the parent's alone.
class Service {
 public:
  Service(std::vector<Descriptor> listeners, const gloo::rendezvous::TcpStoreLimits& limits,
          std::optional<std::string> secret);
  ~Service();

 private:
  class Loop;
  class Session;

  const uint32_t generation_ = forkGeneration();
  std::unique_ptr<Loop> loop_;
};

}  // namespace regloo::tcp_store
