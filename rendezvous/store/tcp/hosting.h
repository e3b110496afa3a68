#pragma once

#include <memory>
#include <string>

#include "gloo/rendezvous/open_store.h"

namespace regloo::tcp_store {

/// Where a client serves the store that it dials, for as long as it lives and the port is free.
enum class Hosting {
  None,
  AtName,      ///< On those addresses of the name that are this machine's.
  Everywhere,  ///< On all interfaces, since the name may be forwarded here, or unknown here.
};

/// A TcpStore for which `hosting` takes the place of `options.isRankZero`.
std::shared_ptr<gloo::rendezvous::Store> open(const std::string& host, int port, Hosting hosting,
                                              const gloo::rendezvous::StoreOptions& options);

}  // namespace regloo::tcp_store
