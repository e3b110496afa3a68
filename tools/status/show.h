#pragma once

#include <ostream>
#include <vector>

#include "gloo/status.h"

namespace regloo::tools::status {

void showText(const std::vector<gloo::JobStatus>& jobs, std::ostream& out);
/// One line.
void showJson(const std::vector<gloo::JobStatus>& jobs, std::ostream& out);

}  // namespace regloo::tools::status
