#pragma once

#include <vector>

#include "engine/progress/engine.h"
#include "engine/status/notice.h"
#include "gloo/status.h"

namespace regloo {

/// Asks all ranks of a job at once, each over a connection of its own, so that a rank which is
/// stopped hides no other. The engine must be in no job.
std::vector<gloo::RankStatus> survey(Engine& engine, const Notice& notice);

}  // namespace regloo
