#pragma once

#include <memory>

#include "gloo/transport/link.h"

namespace regloo::test {

/// Wraps a real transport in the worst behaviour that the Link contract allows, from a seed: short
/// and refused writes, a tiny buffer, reads cut anywhere, late departure and nothing to sleep on.
std::unique_ptr<gloo::transport::Transport> makeChoppy(
    std::unique_ptr<gloo::transport::Transport> real, unsigned seed);

}  // namespace regloo::test
