#pragma once

#include <vector>

#include "gloo/context.h"
#include "tools/doctor/report.h"

namespace regloo::tools::doctor {

/// Tries the links to the ranks at a distance of a power of two. Collective. A link that fails
/// throws nothing, and does not keep the others from being tried.
std::vector<Probe> probeNeighbours(gloo::Context& context);

}  // namespace regloo::tools::doctor
