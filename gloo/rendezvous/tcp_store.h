#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "gloo/common/abi.h"
#include "gloo/rendezvous/open_store.h"
#include "gloo/rendezvous/store.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

/// A client of a TcpStoreServer, and with `isRankZero` its host too. It connects for each call, so
/// the server may come late, or go and come back. Thread-safe; a copy is another handle.
class GLOO_API TcpStore final : public Store {
 public:
  TcpStore(const std::string& host, int port, const StoreOptions& options = StoreOptions());

  void set(const std::string& key, const std::vector<char>& data) override;

  /// Waits for the key, up to the timeout of the options.
  std::vector<char> get(const std::string& key) override;

  void wait(const std::vector<std::string>& keys) override;
  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override;

  ReusableKeys* reusableKeys() override;

 private:
  class Client;
  std::shared_ptr<Client> client_;
};

struct TcpStoreLimits {
  size_t maxValueBytes = size_t{16} << 20;
  size_t maxTotalBytes = size_t{256} << 20;  ///< Of keys, values and their bookkeeping.
  size_t maxClients = 24;                    ///< Connections at one time. Others queue.
};

/// Keeps keys in memory and serves them from a thread of its own, for as long as it lives. If
/// REGLOO_SECRET is set, clients must have the same.
class GLOO_API TcpStoreServer {
 public:
  /// Listens on the addresses of `host` alone, unless that is this machine's own name and resolves
  /// to loopback: then on all. Port 0 picks a free port. Throws IoException if it cannot listen.
  TcpStoreServer(const std::string& host, int port,
                 const TcpStoreLimits& limits = TcpStoreLimits());
  ~TcpStoreServer();

  int port() const;
  /// What clients open. For a wildcard address it has this machine's name.
  std::string url() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rendezvous
GLOO_NAMESPACE_END
