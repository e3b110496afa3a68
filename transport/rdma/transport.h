#pragma once

#include <functional>
#include <memory>
#include <string>

#include "transport/rdma/rail.h"

namespace regloo::rdma {

using gloo::transport::Transport;

/// Links over `rails`, each with a link of `side` beside it. That carries the set-up and tells when
/// the peer has ended, which a NIC does not. The addresses are those of `side`.
std::unique_ptr<Transport> makeTransport(std::string name, std::unique_ptr<Transport> side,
                                         Rails rails);

/// Stands in where the rails could not be opened. It refuses every link with `cause`, so that the
/// other ranks learn of it instead of waiting.
std::unique_ptr<Transport> makeRefusingTransport(std::string name, std::unique_ptr<Transport> side,
                                                 std::string cause);

/// The transport over `rails`, and `side` to fall back on. The two share one listener.
std::vector<std::unique_ptr<Transport>> makeTransportWithFallback(std::string name,
                                                                  std::unique_ptr<Transport> side,
                                                                  Rails rails);

}  // namespace regloo::rdma
