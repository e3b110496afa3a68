#pragma once

#include <chrono>
#include <string>

#include "rendezvous/store/remote_store.h"

namespace regloo {

/// A client of PyTorch's TCPStore, which torchrun's agent keeps on MASTER_PORT. Thread-safe.
class TorchStore final : public ClientStore {
 public:
  /// Connects on first use. `timeout` bounds `set`, `get` and the untimed `wait`.
  TorchStore(const std::string& host, int port, std::chrono::milliseconds timeout);

 private:
  class Client;
};

}  // namespace regloo
