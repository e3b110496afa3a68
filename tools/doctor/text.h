#pragma once

#include <string>

#include "tools/doctor/report.h"

// The report for people, in two parts.
namespace regloo::tools::doctor {

/// What all ranks have found, and then where they differ.
std::string describeMachines(const Reports& reports);

/// The links, and the verdict.
std::string describeOutcome(const Reports& reports);

}  // namespace regloo::tools::doctor
