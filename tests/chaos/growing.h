#pragma once

#include <string>

#include "tests/chaos/judge.h"

namespace regloo::chaos {

/// Has a job grow until it has every process but the victim, which is killed on the way. Adds a
/// line to `objections` for each thing that should not have happened.
Verdict tryGrowing(const Scenario& scenario, std::string& objections);

}  // namespace regloo::chaos
