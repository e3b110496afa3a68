#pragma once

#include <memory>
#include <string>

#include "rendezvous/launcher/meeting_point.h"

namespace regloo {

/// The store of a job on one host: files in the private directory at `point.place`. If the point
/// has a spare server, ranks that have not met after a second use that too, because each may be in
/// a container with a temporary directory of its own.
std::shared_ptr<gloo::rendezvous::Store> openHostStore(
    const MeetingPoint& point, const gloo::rendezvous::StoreOptions& options);

}  // namespace regloo
