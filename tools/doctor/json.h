#pragma once

#include <string>

#include "tools/doctor/report.h"

namespace regloo::tools::doctor {

/// What `--json` prints.
std::string toJson(const Reports& reports);

/// For the way from one rank to another.
std::string encode(const RankReport& report);
RankReport decode(const std::string& text);

}  // namespace regloo::tools::doctor
