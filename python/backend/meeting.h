#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "gloo/context.h"
#include "python/core/members.h"

namespace regloo::pytorch {

/// Collective among the members alone. Groups that are made under the same settings share a device,
/// and with it their connections and threads. `globalRanks` are the members in the default group;
/// they are empty for that group itself, and for one of unknown origin.
std::shared_ptr<gloo::Context> meet(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                    int size, std::chrono::milliseconds timeout,
                                    const Members& globalRanks);

}  // namespace regloo::pytorch
