#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "gloo/rendezvous/store.h"

namespace regloo {

/// A client of PyTorch's TCPStore, which torchrun's agent keeps on MASTER_PORT. Thread-safe.
class TorchStore final : public gloo::rendezvous::Store {
 public:
  /// Connects on first use. `timeout` bounds `set`, `get` and the untimed `wait`.
  TorchStore(const std::string& host, int port, std::chrono::milliseconds timeout);
  ~TorchStore() override;

  void set(const std::string& key, const std::vector<char>& data) override;
  std::vector<char> get(const std::string& key) override;
  void wait(const std::vector<std::string>& keys) override;
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override;
  gloo::ReusableKeys* reusableKeys() override;

 private:
  class Client;
  std::unique_ptr<Client> client_;
};

}  // namespace regloo
