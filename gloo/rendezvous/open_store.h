#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "gloo/common/abi.h"
#include "gloo/rendezvous/store.h"

GLOO_NAMESPACE_BEGIN
namespace rendezvous {

struct StoreOptions {
  /// Rank 0 hosts a tcp:// store for as long as the object lives, unless one serves there already
  /// or the address is another machine's.
  bool isRankZero = false;
  /// How long `set`, `get` and the untimed `wait` keep trying a server; may be kNoTimeout.
  std::chrono::milliseconds timeout = regloo_api::defaultTimeout();
  /// What the clients of a tcp:// store must know; or REGLOO_SECRET.
  std::string secret{};
};

/// Opens `file:///DIR`, `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]` or `tcp://HOST:PORT`.
/// The server need not be up yet. Throws EnforceNotMet for a bad URL.
GLOO_API std::shared_ptr<Store> openStore(const std::string& url,
                                          const StoreOptions& options = StoreOptions());

}  // namespace rendezvous
GLOO_NAMESPACE_END
