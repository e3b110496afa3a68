#pragma once

#include <memory>

#include "engine/communicator.h"
#include "gloo/transport/context.h"

namespace regloo {

/// `owner` holds the pair, and gives it its timeout.
std::unique_ptr<gloo::transport::Pair> makePair(const gloo::transport::Context& owner,
                                                std::shared_ptr<Communicator> communicator,
                                                int peer);

}  // namespace regloo
